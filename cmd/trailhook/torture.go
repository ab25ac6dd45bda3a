//go:build torture

package main

import (
	"os"

	"github.com/trailhook/trailhook/internal/durable"
	"github.com/trailhook/trailhook/internal/faultydisk"
)

// The build for `make torture` takes orders for its disk on stdin.
func init() { durable.Disk = faultydisk.New(durable.Disk, os.Stdin) }
