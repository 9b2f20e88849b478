# An EndpointPickerConfig, as llm-d takes it: the precise prefix index, and fair queues.
apiVersion: llm-d.ai/v1alpha1
kind: EndpointPickerConfig
featureGates:
  - flowControl
plugins:
  - type: precise-prefix-cache-producer
    parameters:
      speculativeIndexing: true
  - type: prefix-cache-scorer
    parameters:
      prefixMatchInfoProducerName: precise-prefix-cache-producer
  - type: active-request-scorer
  - type: round-robin-fairness-policy
schedulingProfiles:
  - name: default
    plugins:
      - pluginRef: prefix-cache-scorer
        weight: 2
      - pluginRef: active-request-scorer
flowControl:
  defaultRequestTTL: 30s
  defaultPriorityBand:
    fairnessPolicyRef: round-robin-fairness-policy
