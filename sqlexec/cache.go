package sqlexec

import (
	"math"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/trailhook/trailhook/trail/change"
)

// cacheBytes limits the CACHE of one hook.
const cacheBytes = 16 << 20

type cache struct {
	entries  *simplelru.LRU[string, cached]
	lifetime time.Duration
	bytes    int
}

type cached struct {
	result  change.Row
	expires time.Time
}

func newCache(lifetime time.Duration) *cache {
	c := &cache{lifetime: lifetime}
	c.entries, _ = simplelru.NewLRU(math.MaxInt32, func(key string, entry cached) { c.bytes -= cachedSize(key, entry.result) })
	return c
}

func cachedSize(key string, result change.Row) int {
	const entryBytes, valueBytes = 200, 24
	return entryBytes + len(key) + valueBytes*len(result) + dataSize(result)
}

func dataSize(row change.Row) int {
	size := 0
	for _, value := range row {
		if value.State == change.Present {
			size += len(value.Data)
		}
	}
	return size
}

func (c *cache) get(key string, now time.Time) change.Row {
	if entry, found := c.entries.Get(key); found && now.Before(entry.expires) {
		return entry.result
	}
	return nil
}

func (c *cache) put(key string, result change.Row, now time.Time) {
	c.entries.Remove(key)
	c.entries.Add(strings.Clone(key), cached{result: result.Clone(), expires: now.Add(c.lifetime)})
	for c.bytes += cachedSize(key, result); c.bytes > cacheBytes; {
		c.entries.RemoveOldest()
	}
}
