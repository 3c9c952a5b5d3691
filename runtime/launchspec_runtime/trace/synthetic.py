"""Generate long synthetic prompts. They do not repeat themselves, and no two share a prefix."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable

_WORDS = {
    "who": "the harbour pilot|a night nurse|the archivist|our surveyor|the second violinist|a beekeeper|"
    "the tax inspector|a glass blower|the station chemist|a baker|the goalkeeper|a field linguist|"
    "the network engineer|a forest ranger|the defence lawyer|an astronomer|the shop steward|a cartographer",
    "did": "measured|repaired|questioned|catalogued|postponed|translated|insured|photographed|rebuilt|"
    "auctioned|calibrated|inherited|misplaced|approved|sketched|sampled|audited|dismantled|rehearsed|shipped",
    "kind": "rusty|provisional|medieval|encrypted|flooded|portable|disputed|seasonal|fragile|overdue|"
    "experimental|handwritten|solar|narrow|imported|abandoned|noisy|ceremonial|frozen|symmetric",
    "thing": "turbine|ledger|orchard|telescope|treaty|vaccine|footbridge|database|tapestry|glacier|sonata|"
    "greenhouse|compiler|lighthouse|pension fund|fossil|locomotive|recipe|satellite|manuscript|aquifer|kiln",
    "where": "near the estuary|in the north wing|behind the market|on the plateau|under the viaduct|"
    "at the border post|in the cellar|aboard the ferry|outside the clinic|beside the quarry|in the capital",
    "when": "Before dawn|After the election|During the drought|Last winter|On the third attempt|By noon|"
    "Once the storm had passed|In the following decade|Without warning|At the end of the quarter",
    "why": "prices had doubled|the map was wrong|nobody had signed for it|the river was rising|"
    "the tests kept failing|a witness objected|the funding ran out|the signal was weak|the law had changed",
}
_CHOICES = {slot: words.split("|") for slot, words in _WORDS.items()}
_SENTENCES = (
    "{when}, {who} {did} the {kind} {thing} {where}.",
    "Because {why}, {who} {did} {number} items from the {thing}.",
    "The {kind} {thing} {where} was {did} {number} times, although {why}.",
    "Was it {who} who {did} the {thing}, and was that because {why}?",
    "{when}, it turned out that {why}, so the {kind} {thing} cost {number} more than planned.",
    'Entry {number} reads: "{who} {did} it {where}."',
)
_QUESTION = "\n\nSummarise the log above, and name the three problems that come up most often."


def synthetic_text(name: str, tokens: int, count_tokens: Callable[[str], int]) -> str:
    """Return a log of about `tokens` tokens, which is the same for the same name and tokenizer."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    # Only random() is promised to give the same numbers in every Python.
    draw = random.Random(int(digest, 16)).random
    sentences: list[str] = []

    def text(count: int) -> str:
        while len(sentences) < count:
            words = {slot: options[int(draw() * len(options))] for slot, options in _CHOICES.items()}
            sentence = _SENTENCES[int(draw() * len(_SENTENCES))].format(number=2 + int(draw() * 997), **words)
            sentences.append(sentence + ("\n\n" if draw() < 0.15 else " "))
        return f"{digest[:12]} is the number of this log.\n\n{''.join(sentences[:count]).rstrip()}{_QUESTION}"

    frame, count = count_tokens(text(0)), max(1, tokens // 80)
    for _ in range(3):
        count = max(1, round(count * (tokens - frame) / max(1, count_tokens(text(count)) - frame)))
    return text(count)
