// Counting 32-bit keys with no sort: what partition.cu hands to settle.cu.
//
// A bucket is the rows whose keys differ only in their LOW_BITS. Within it a row is one 16-bit
// word: those bits, and then its class. The buckets' words lie one after another, in the order of
// their keys. There are fewer than 2^32 rows, so a u32 holds any count or position.
#pragma once
#include "metric.cuh"

constexpr int BUCKET_KEYS = 1 << LOW_BITS, N_BUCKETS = 1 << (32 - LOW_BITS);
static_assert(LOW_BITS == 15, "a word holds the low bits and the class");

struct Bucket {
    ClassTotals<u32> below, rows;

    __device__ u32 start() const { return below.neg + below.pos; }
    __device__ u32 size() const { return rows.neg + rows.pos; }
};

// How many buckets are listed, by size. Only those with a positive row add to a metric. Medium
// buckets fill one list from its start and small ones from its end; large ones have their own.
struct BucketCounts {
    u32 small, medium, large, unused;
};
