// Package examples holds the example folders, for the demo and the tests.
package examples

import "embed"

// Folders has one for each example.
//
//go:embed */README.md */*.sql */dirprm
var Folders embed.FS
