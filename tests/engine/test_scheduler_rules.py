"""SGLang's and TensorRT-LLM's rules, and pipelines, in cases small enough to work by hand."""

from engine.drive import Drive, ask, engine


def test_a_prefill_runs_alone_and_decodes_wait_for_all_its_chunks():
    requests = [ask(8, 4), ask(20, 2, step=2)]
    drive = Drive(engine(max_num_batched_tokens=16), requests, prefills_run_alone=True)
    assert drive.steps() == [{0: 8}, {0: 1}, {1: 16}, {1: 4}, {0: 1, 1: 1}, {0: 1}]


def test_decodes_run_while_a_prefill_cannot_be_admitted():
    drive = Drive(engine(max_num_seqs=1), [ask(8, 3), ask(8, 1)], prefills_run_alone=True)
    assert drive.steps() == [{0: 8}, {0: 1}, {0: 1}, {1: 8}]


def test_reserving_output_admits_only_those_that_can_all_finish():
    # Each ends with 4 + 12 tokens of KV, which is 4 blocks.
    def first_step(usable):
        settings = engine(num_gpu_blocks=usable + 1, max_model_len=20)
        return Drive(settings, [ask(4, 13) for _ in range(3)], reserves_output=True).steps()[0]

    assert [len(first_step(usable)) for usable in (7, 8, 11, 12)] == [1, 2, 2, 3]


def test_in_a_pipeline_chunks_follow_each_other_but_a_decode_waits_for_its_token():
    settings = engine(pipeline_parallel_size=3, max_num_batched_tokens=8)
    steps = Drive(settings, [ask(20, 3)]).steps()
    assert steps == [{0: 8}, {0: 8}, {0: 4}, {}, {}, {0: 1}, {}, {}, {0: 1}, {}, {}]


def test_a_victim_is_not_readmitted_before_its_token_leaves_the_pipeline():
    # At step 5 request 0 needs a third block of the four. That leaves room for a chunk of
    # request 1, whose token from step 4 comes back after step 7.
    settings = engine(
        version="0.27.1",
        pipeline_parallel_size=4,
        num_gpu_blocks=5,
        max_model_len=16,
        scheduler_reserve_full_isl=False,
        long_prefill_token_threshold=4,
    )
    requests = [ask(8, 2), ask(8, 2, step=3)]
    steps = Drive(settings, requests).steps()
    assert steps[3:11] == [{1: 4}, {1: 4}, {0: 1}, {}, {}, {1: 4}, {1: 4}, {1: 1}]
    assert (requests[1].preemptions, requests[1].first_token_us) == (1, 4)


def test_the_newest_release_spreads_a_lone_prompt_over_the_stages():
    def chunks(version):
        settings = engine(
            version=version,
            pipeline_parallel_size=2,
            max_num_batched_tokens=8192,
            max_model_len=20_000,
        )
        return [step[0] for step in Drive(settings, [ask(12_000, 1)]).steps() if step]

    assert chunks("0.27.1") == [8192, 3808]
    assert chunks("0.35.0") == [6000, 4096, 1904]  # Half of what is left, but 4,096 at least.
