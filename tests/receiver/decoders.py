"""Reads what the agent produces with each format's official decoder, and prints it as JSON.

decoders.py pprof FILE...
decoders.py metrics URL
"""

import calendar
import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterable
from typing import Any

from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2
from prometheus_client.parser import text_string_to_metric_families

Json = dict[str, Any]


def pprof(path: str) -> Json:
    """The profile in the file, from the listing of `go tool pprof -raw`."""
    command = ["go", "tool", "pprof", "-symbolize=none", "-raw", path]
    listing = subprocess.check_output(command, text=True, env=os.environ | {"TZ": "UTC"})
    head, body, locations, _ = re.split(
        r"^(?:Samples:|Locations|Mappings)\n", listing, flags=re.MULTILINE
    )
    fields = dict(line.split(": ", 1) for line in head.splitlines())
    day, clock = fields["Time"].split()[:2]
    clock, _, fraction = clock.partition(".")
    seconds = calendar.timegm(time.strptime(f"{day} {clock}", "%Y-%m-%d %H:%M:%S"))

    names: dict[str, list[str]] = {}
    for entry in re.split(r"^ *(?=\d+: 0x)", locations, flags=re.MULTILINE)[1:]:
        number, lines = re.split(r": 0x\w+ (?:M=\d+ )?", entry, maxsplit=1)
        names[number] = re.findall(r"^ *(.*?) \S*:\d+ s=\d+", lines, flags=re.MULTILINE)

    types, *lines = body.splitlines()
    samples: list[Json] = []
    for line in lines:
        if found := re.fullmatch(r"([ \d]+): ([ \d]*)", line):
            leaf_first = [name for number in found[2].split() for name in names[number]]
            values = [int(value) for value in found[1].split()]
            samples.append({"frames": leaf_first[::-1], "values": values, "labels": {}})
        else:
            samples[-1]["labels"].update(re.findall(r"(\w+):\[(.*?)\](?= |$)", line))
    return {
        "start_ns": seconds * 10**9 + int(fraction.ljust(9, "0")),
        "types": types.replace("[dflt]", "").split(),
        "period_type": fields["PeriodType"].replace(" ", "/"),
        "period": int(fields["Period"]),
        "samples": samples,
    }


def otlp(body: bytes) -> list[Json]:
    """The profiles in a request, which must keep the schema's rules."""
    request = profiles_service_pb2.ExportProfilesServiceRequest.FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "fields that the schema does not know"
    assert request.resource_profiles, "an empty request"
    tables = Tables(request.dictionary)
    profiles = [
        tables.profile(profile) | {"labels": resource_labels(group.resource)}
        for group in request.resource_profiles
        for scope in group.scope_profiles
        for profile in scope.profiles
    ]
    assert not tables.unused, f"entries that nothing refers to: {tables.unused}"
    return profiles


def resource_labels(resource: Any) -> dict[str, str]:  # noqa: ANN401
    labels = {pair.key: pair.value.string_value for pair in resource.attributes}
    assert len(labels) == len(resource.attributes), "a repeated resource attribute"
    return labels


class Tables:
    """A request's dictionary, which notes the entries that are looked up."""

    def __init__(self, dictionary: Any) -> None:  # noqa: ANN401
        self.tables = {
            field.name.removesuffix("_table"): getattr(dictionary, field.name)
            for field in dictionary.DESCRIPTOR.fields
        }
        self.unused: set[tuple[str, int]] = set()
        for name, table in self.tables.items():
            encoded = [it if isinstance(it, str) else it.SerializeToString() for it in table]
            assert encoded, f"{name}_table is empty"
            if name == "link":
                ids = table[0].trace_id, table[0].span_id
                assert ids == (bytes(16), bytes(8)), "link_table must start with full zero ids"
            else:
                assert not encoded[0], f"{name}_table must start with the zero value"
            assert len(set(encoded)) == len(encoded), f"a duplicate in {name}_table"
            self.unused |= {(name, index) for index in range(1, len(table))}

    def get(self, table: str, index: int) -> Any:  # noqa: ANN401
        self.unused.discard((table, index))
        return self.tables[table][index]

    def attributes(self, indices: Iterable[int]) -> dict[str, str]:
        pairs = [self.get("attribute", index) for index in indices]
        return {
            self.get("string", it.key_strindex): str(
                getattr(it.value, it.value.WhichOneof("value"))
            )
            for it in pairs
        }

    def frames(self, stack_index: int) -> list[str]:
        leaf_first = []
        for index in self.get("stack", stack_index).location_indices:
            location = self.get("location", index)
            mapping = self.get("mapping", location.mapping_index)
            assert mapping.memory_start <= location.address <= mapping.memory_limit
            self.get("string", mapping.filename_strindex)
            self.attributes([*mapping.attribute_indices, *location.attribute_indices])
            for line in location.lines:
                function = self.get("function", line.function_index)
                self.get("string", function.filename_strindex)
                leaf_first.append(self.get("string", function.name_strindex))
        return leaf_first[::-1]

    def profile(self, profile: Any) -> Json:  # noqa: ANN401
        assert len(profile.profile_id) == 16 and any(profile.profile_id)
        identities = {(it.stack_index, frozenset(it.attribute_indices)) for it in profile.samples}
        assert len(identities) == len(profile.samples), "samples that should have been merged"
        sample_type, period_type = (
            f"{self.get('string', it.type_strindex)}/{self.get('string', it.unit_strindex)}"
            for it in (profile.sample_type, profile.period_type)
        )
        return {
            "start_ns": profile.time_unix_nano,
            "duration_ns": profile.duration_nano,
            "types": [sample_type],
            "period_type": period_type,
            "period": profile.period,
            "samples": [
                {
                    "frames": self.frames(sample.stack_index),
                    "values": list(sample.values),
                    "labels": self.attributes(sample.attribute_indices),
                }
                for sample in profile.samples
            ],
        }


def metrics(url: str) -> dict[str, float]:
    """Each series, named as in `name,label=value`."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    assert all(family.type in ("counter", "gauge") for family in families)
    return {
        ",".join([sample.name, *map("=".join, sample.labels.items())]): sample.value
        for family in families
        for sample in family.samples
    }


if __name__ == "__main__":
    kind, *inputs = sys.argv[1:]
    json.dump(metrics(inputs[0]) if kind == "metrics" else list(map(pprof, inputs)), sys.stdout)
