import pytest

from launchspec.record import traffic


@pytest.mark.parametrize(
    ("context", "sequences", "step"), [(32768, 128, 8192), (16, 1, 16), (2048, 1024, 512)]
)
def test_the_traffic_reaches_the_limits_and_every_sampling_in_batches(context, sequences, step):
    limits = traffic.Limits(["m"], context, sequences, step, 1024)
    requests = [request for one in traffic.thorough_rounds(limits) for request in one]
    assert {1, context} <= {length for request in requests for length in request.lengths}
    assert {1, sequences} <= {len(request.lengths) for request in requests}
    for kind in traffic.SAMPLING:
        assert {1, min(9, sequences)} <= {len(one.lengths) for one in requests if one.sampling == kind}
    other = [request for one in traffic.random_rounds(limits, 1) for request in one]
    assert sum(request in requests for request in other) < len(other) / 4
