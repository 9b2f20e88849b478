import csv

import pytest

from dryserve.catalog.cpus import all_instances, cpus, instances

from support import shared


def listed(name):
    with shared(f"catalog/{name}.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_cpus_are_those_of_their_source():
    rows = [row for row in listed("devices") if row["kind"] == "cpu"]
    assert [cpu.name for cpu in cpus()] == [row["device"] for row in rows]
    for cpu, row in zip(cpus(), rows, strict=True):
        assert (cpu.cores, cpu.memory_gb_per_s) == (int(row["cores"]), float(row["mem_bw_gbs"]))
        for key, column in (("max_ghz", "max_ghz"), ("tdp_watts", "tdp_w")):
            assert getattr(cpu, key) == float(row[column]) if row[column] else key in cpu.assumed


def test_the_instances_are_those_of_their_source_that_list_their_memory():
    rows = [row for row in listed("prices") if row["gpus"] == "0" and row["ram_gib"]]
    expected = {row["instance"]: float(row["on_demand_usd_h"]) for row in rows}
    assert {instance.name: instance.usd_per_hour for instance in all_instances()} == expected


@pytest.mark.parametrize(
    ("name", "cores"),
    [("c7i.4xlarge", 8), ("c6a.4xlarge", 8), ("c7a.4xlarge", 16), ("c8g.4xlarge", 16)],
)
def test_a_vcpu_is_half_a_core_only_with_smt(name, cores):
    assert [(i.vcpus, i.cores) for i in all_instances() if i.name == name] == [(16, cores)]


def test_instances_come_cheapest_first_and_by_provider():
    prices = [instance.usd_per_hour for instance in instances("Xeon-8488C")]
    assert prices == sorted(prices)
    assert {(i.provider, i.processor) for i in instances("Xeon-8488C", "GCP")} == {
        ("gcp", "Xeon-8481C")
    }
    assert instances("EPYC-9654") == []
