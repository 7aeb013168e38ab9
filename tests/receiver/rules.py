"""What Pyroscope demands of a profile, at its default limits, and the name that it gives it."""

import re

from decoders import Json

MOST_SAMPLES = 16_000
MOST_LABELS = 30
MOST_LABEL_BYTES = 2048
# The server adds this many labels of its own.
OWN_LABELS = 3
# The first of a pprof profile's sample types that is here gives the profile its name.
PPROF_NAMES = {
    "samples": "process_cpu",
    "cpu": "process_cpu",
    "off_cpu": "process_cpu",
    "contentions": "mutex",
    "alloc_objects": "memory",
}


def ingest(profile: Json) -> str:
    """The id of the last sample type, for a profile that was posted to /ingest."""
    types = [it.split("/")[0] for it in profile["types"]]
    names = [PPROF_NAMES[it] for it in types if it in PPROF_NAMES] or types[-1:]
    return validate(profile, "wall" if "wall" in types else names[0], profile["types"][-1])


def otlp(profile: Json) -> str:
    """The id of the sample type, for a profile that came as OTLP."""
    sample_type = profile["types"][0]
    period_type = profile["period_type"] if profile["period"] else "/"
    if (sample_type, period_type) == ("samples/count", "cpu/nanoseconds"):
        return validate(profile, "process_cpu", "cpu/nanoseconds")
    if sample_type == "off_cpu/nanoseconds":
        assert period_type == "/", "off_cpu is recognised only without a period"
        return validate(profile, "off_cpu", sample_type)
    return validate(profile, period_type.split("/")[0], sample_type)


def validate(profile: Json, name: str, sample_type: str) -> str:
    assert not any("-" in it for it in profile["types"]), f"a hyphen in {profile['types']}"
    assert re.fullmatch(r"[a-zA-Z_:][\w:]*", name, flags=re.ASCII), f"the metric name {name!r}"
    assert len(profile["samples"]) <= MOST_SAMPLES, "too many samples"
    for sample in profile["samples"]:
        labels = profile["labels"] | sample["labels"]
        assert labels.get("service_name") or labels.get("service.name"), "no service"
        assert len(labels) + OWN_LABELS <= MOST_LABELS, "too many labels"
        assert all(len(it.encode()) <= MOST_LABEL_BYTES for it in labels.values()), "a long label"
    return ":".join([name, sample_type, profile["period_type"]]).replace("/", ":")
