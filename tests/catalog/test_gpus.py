import pytest

from launchspec.catalog.gpus import CARDS, find_cards, unlisted_card


@pytest.mark.parametrize("card", CARDS, ids=lambda card: card.name)
def test_a_card_goes_by_its_name_and_by_its_device_name(card):
    for name in card.name, card.device_name, card.name.lower().replace(" ", "-"), f"NVIDIA {card.name}":
        assert find_cards(name) == (card,)


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("h100 80gb", ["H100"]),
        ("H100-SXM5-80GB", ["H100"]),
        ("H100 SXM", ["H100"]),
        ("h100_pcie", ["H100 PCIe"]),
        ("A100 SXM 40GB", ["A100 40GB"]),
        ("NVIDIA A100-PCIE-40GB", ["A100 40GB"]),
        ("NVIDIA A100 80GB PCIe", ["A100 80GB"]),
        ("a100-80g", ["A100 80GB"]),
        ("Tesla V100-PCIE-32GB", ["V100 32GB"]),
        ("4090", ["RTX 4090"]),
        ("A6000", ["RTX A6000"]),
        ("rtx8000", ["Quadro RTX 8000"]),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", ["RTX PRO 6000"]),
        ("A100", ["A100 40GB", "A100 80GB"]),
        ("Tesla V100", ["V100 16GB", "V100 32GB"]),
        ("H100 40GB", []),
        ("RTX 6000", []),
        ("NVIDIA", []),
    ],
)
def test_the_names_that_people_use(written, names):
    assert [card.name for card in find_cards(written)] == names


def test_the_manual_lists_every_card(repo):
    page = (repo / "docs/reference/vllm-checks.md").read_text()
    for card in CARDS:
        major, minor = card.capability
        assert f"| {card.name} | {card.memory_bytes / 2**30:.1f} | {major}.{minor} |" in page


def test_an_unlisted_card_is_like_its_nearest_relative():
    card = unlisted_card("H800", 79 * 2**30, (9, 0))
    assert (card.name, card.device_name, card.shared_memory_bytes) == ("H800", "H800", 232448)
    assert unlisted_card("RTX 4060", 8 * 2**30, (8, 9)).multiprocessors == 58
