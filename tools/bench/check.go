package main

import (
	"fmt"
	"strings"
)

func (b *bench) measureCheck() error {
	var maps strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&maps, "MAP shop.t%d, TARGET dw.t%[1]d, KEYCOLS (id), FILTER (amount > 0), COLMAP (USEDEFAULTS, name = @STRUP (name), site = 'west');\n", i)
	}
	p, err := b.newPipeline("unused", "t", maps.String(), 0)
	if err != nil {
		return err
	}
	defer p.remove()
	var times []float64
	for range b.rounds {
		used, err := p.run("check", "--offline", "dirprm")
		if err != nil {
			return err
		}
		times = append(times, used.elapsed.Seconds())
	}
	fmt.Printf("%-18s 10000 MAPs offline  %.2f s  %.2f\n", "check", median(times), times)
	return nil
}
