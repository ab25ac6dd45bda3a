package change

import (
	"cmp"
	"slices"
	"strings"
)

// Cluster sorts items roughly by a value of theirs, so that neighbours share pages of an index.
func Cluster[Item any](items []Item, t Type, value func(Item) string) {
	const worthwhile = 256
	if len(items) < worthwhile {
		return
	}
	type ranked struct {
		rank uint64
		item Item
	}
	order := make([]ranked, len(items))
	for i, item := range items {
		order[i] = ranked{rank(value(item), t.Class), item}
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	for i := range order {
		items[i] = order[i].item
	}
}

func rank(data string, class Class) (rank uint64) {
	if class == Int {
		for _, digit := range []byte(strings.TrimPrefix(data, "-")) {
			rank = rank*10 + uint64(digit-'0')
		}
		return rank
	}
	for i := range min(len(data), 8) {
		rank |= uint64(data[i]) << (56 - 8*i)
	}
	return rank
}
