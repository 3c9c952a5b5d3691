"""The loops that replay a stream through a cache.

Every key of a batch is looked up before anything is evicted. The cache then shrinks to its size, and
evicts the batch's own experts only when they alone do not fit.

A lookup's *depth* is the size of the smallest cache in which it hits, so one pass gives all sizes.
"""

import numpy as np

from launchspec.trace.model import Ints
from launchspec.trace.numba_jit import compiled

NEVER = 1 << 62


@compiled
def _batch_end(batches: Ints, start: int) -> int:
    end = start + 1
    while end < len(batches) and batches[end] == batches[start]:
        end += 1
    return end


@compiled
def lru_depths(keys: Ints, batches: Ints, sizes: Ints) -> Ints:
    """Return each lookup's LRU depth: the size of its key and all keys used since that key's last use."""
    # A Fenwick tree over time holds each key's size at its last use. Time is renumbered whenever it
    # runs out, so the tree's size depends on the number of keys and not on the length of the stream.
    span = 4 * len(sizes)
    tree = np.zeros(span + 1, np.int64)
    key_at = np.full(span + 1, -1, np.int64)
    used_at = np.zeros(len(sizes), np.int64)
    depths = np.empty(len(keys), np.int64)
    now = total = start = 0
    while start < len(keys):
        end = _batch_end(batches, start)
        if now + end - start > span:
            now = _renumber(tree, key_at, used_at, sizes, now)
        for index in range(start, end):
            time = used_at[keys[index]] - 1
            depth = total if time >= 0 else NEVER
            while time > 0:
                depth -= tree[time]
                time &= time - 1
            depths[index] = depth
        for index in range(start, end):
            key = keys[index]
            size, time = sizes[key], used_at[key]
            if time == 0:
                total += size
            while 0 < time <= span:
                tree[time] -= size
                time += time & -time
            now += 1
            time = used_at[key] = now
            key_at[now] = key
            while time <= span:
                tree[time] += size
                time += time & -time
        start = end
    return depths


@compiled
def _renumber(tree: Ints, key_at: Ints, used_at: Ints, sizes: Ints, now: int) -> int:
    tree[:] = 0
    count = 0
    for time in range(1, now + 1):
        key = key_at[time]
        if used_at[key] == time:
            count += 1
            key_at[count], used_at[key], tree[count] = key, count, sizes[key]
    for time in range(1, len(tree)):
        if time + (time & -time) < len(tree):
            tree[time + (time & -time)] += tree[time]
    return count


@compiled
def frequency_priorities(keys: Ints, key_count: int) -> Ints:
    """Return each lookup's LFU priority: its key's lookups so far, across evictions, then its recency."""
    seen = np.zeros(key_count, np.int64)
    priorities = np.empty(len(keys), np.int64)
    for index, key in enumerate(keys):
        seen[key] += 1
        priorities[index] = seen[key] * len(keys) + index
    return priorities


@compiled
def next_use_priorities(keys: Ints, key_count: int) -> Ints:
    """Return each lookup's Belady priority: the sooner its key's next lookup, the higher."""
    next_use = len(keys) + np.arange(key_count)
    priorities = np.empty(len(keys), np.int64)
    for index in range(len(keys) - 1, -1, -1):
        priorities[index] = -next_use[keys[index]]
        next_use[keys[index]] = index
    return priorities


@compiled
def priority_depths(keys: Ints, batches: Ints, priorities: Ints, key_count: int) -> Ints:
    """Return the depths, in entries, for a cache of equal-sized entries that evicts the lowest priority.

    This is Mattson's stack with batches: the first n places of `stack` are what a cache of n holds.
    """
    stack = np.empty(key_count, np.int64)
    place = np.full(key_count, -1, np.int64)
    rank = np.zeros(key_count, np.int64)
    incoming = np.empty(key_count, np.int64)
    displaced = np.empty(key_count, np.int64)
    depths = np.empty(len(keys), np.int64)
    height = start = 0
    while start < len(keys):
        end = _batch_end(batches, start)
        width = end - start
        for index in range(start, end):
            key = keys[index]
            depths[index] = place[key] + 1 if place[key] >= 0 else NEVER
            if place[key] < 0:
                place[key] = height
                height += 1
            stack[place[key]] = -1
            rank[key] = priorities[index]
            _insert_by_rank(incoming, index - start, key, rank)
        # The batch takes the top. Each place below keeps the best of its key and those pushed down so far.
        waiting = 0
        for position in range(height):
            key = stack[position]
            if position >= width:
                if waiting == 0:
                    break
                if key >= 0 and rank[key] > rank[displaced[waiting - 1]]:
                    continue
                waiting -= 1
                stack[position] = displaced[waiting]
            else:
                stack[position] = incoming[width - 1 - position]
            place[stack[position]] = position
            if key >= 0:
                _insert_by_rank(displaced, waiting, key, rank)
                waiting += 1
        start = end
    return depths


@compiled
def _insert_by_rank(ascending: Ints, count: int, key: int, rank: Ints) -> None:
    while count and rank[ascending[count - 1]] > rank[key]:
        ascending[count] = ascending[count - 1]
        count -= 1
    ascending[count] = key


@compiled
def priority_hits(keys: Ints, batches: Ints, priorities: Ints, sizes: Ints, budget: int) -> Ints:
    """Return 1 for each lookup that hits in a cache of `budget`, with entries of any size."""
    # A tournament tree: `tree[1]` is the lowest priority among the entries that may be evicted.
    leaves = len(sizes)
    tree = np.full(2 * leaves, NEVER, np.int64)
    resident = np.zeros(leaves, np.int8)
    hits = np.empty(len(keys), np.int8)
    used = start = 0
    while start < len(keys):
        end = _batch_end(batches, start)
        for index in range(start, end):
            key = keys[index]
            hits[index] = resident[key]
            used += sizes[key] * (1 - resident[key])
            resident[key] = 1
        if used > budget:
            for index in range(start, end):
                _set_leaf(tree, leaves + keys[index], NEVER)
            used = _evict(tree, resident, sizes, used, budget)
        for index in range(start, end):
            _set_leaf(tree, leaves + keys[index], priorities[index])
        if used > budget:
            used = _evict(tree, resident, sizes, used, budget)
        start = end
    return hits


@compiled
def _set_leaf(tree: Ints, node: int, priority: int) -> None:
    while node and tree[node] != priority:
        tree[node] = priority
        priority = min(priority, tree[node ^ 1])
        node >>= 1


@compiled
def _evict(tree: Ints, resident: Ints, sizes: Ints, used: int, budget: int) -> int:
    while used > budget and tree[1] != NEVER:
        node = 1
        while node < len(sizes):
            node = 2 * node + (tree[2 * node] != tree[node])
        _set_leaf(tree, node, NEVER)
        resident[node - len(sizes)] = 0
        used -= sizes[node - len(sizes)]
    return used


@compiled
def tally(keys: Ints, phases: Ints, depths: Ints, sizes: Ints, budgets: Ints) -> Ints:
    """Sum lookups and their bytes, by phase and by the first ascending budget that reaches their depth.

    The last column is for those that no budget reaches.
    """
    totals = np.zeros((2, 3, len(budgets) + 1), np.int64)
    for index, depth in enumerate(depths):
        # A search without branches, which the processor cannot mispredict.
        column, left = 0, len(budgets)
        while left > 1:
            half = left >> 1
            column += half * (budgets[column + half - 1] < depth)
            left -= half
        column += budgets[column] < depth
        totals[0, phases[index], column] += 1
        totals[1, phases[index], column] += sizes[keys[index]]
    return totals
