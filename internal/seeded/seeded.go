// Package seeded makes property tests quick and repeatable, unless the command line says otherwise.
package seeded

import (
	"cmp"
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Checks fixes rapid's seed and its number of cases.
func Checks(count int) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(count), "rapid.nofailfile": "true", "rapid.shrinktime": "10s"} {
		if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.Contains(arg, name) }) {
			_ = flag.Set(name, value) // The flags are rapid's own.
		}
	}
}

// Cases returns how many cases a test that draws its own is to run: count, or as many as TRAILHOOK_TEST_CASES says.
func Cases(count int) int {
	wanted, _ := strconv.Atoi(os.Getenv("TRAILHOOK_TEST_CASES"))
	return cmp.Or(wanted, count)
}
