package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

// ratio is how many times as fast as a native subscription Trailhook is on a workload.
type ratio struct {
	workload string
	times    float64
}

// writeChart draws the ratios as bars, with a line where the two are equally fast.
func writeChart(path string, ratios []ratio) error {
	const left, top, row, unit, longest = 120, 44, 22, 100, 5
	slices.SortFunc(ratios, func(a, b ratio) int { return cmp.Compare(b.times, a.times) })
	var svg strings.Builder
	bottom := top + row*len(ratios)
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">`+"\n", left+unit*longest+60, bottom+28)
	fmt.Fprintln(&svg, `<rect width="100%" height="100%" fill="#fff"/><text x="12" y="24" font-weight="bold">Catching up: Trailhook's speed over a native PostgreSQL subscription's</text>`)
	for i, r := range ratios {
		y, width := top+row*i, unit*min(r.times, longest)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="16" fill="%s"/><text x="%.0f" y="%[2]d">%.1[9]fx</text>`+"\n",
			left-8, y+13, r.workload, left, y, width, map[bool]string{true: "#2a6f97", false: "#c8553d"}[r.times >= 1], left+max(width, unit)+6, r.times)
	}
	fmt.Fprintf(&svg, `<path d="M%d %dV%d" stroke="#222" stroke-dasharray="3"/><text x="%[1]d" y="%[4]d" text-anchor="middle">native</text>`+"\n</svg>\n", left+unit, top-4, bottom, bottom+16)
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
