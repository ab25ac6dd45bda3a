package admin

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail"
)

const (
	usualRetention   = 24 * time.Hour
	usualCriticalLag = 5 * time.Minute
)

// policy is what the manager files and a group's own file say about the group. Its own file prevails.
func (d *Deployment) policy(f *ast.File) (policy ast.Manager) {
	for _, file := range append(slices.Clip(d.managers), f) {
		next := file.Manager
		policy = ast.Manager{
			Restarts: append(policy.Restarts, next.Restarts...), Purges: append(policy.Purges, next.Purges...), FreeBytes: cmp.Or(next.FreeBytes, policy.FreeBytes),
			LagInfo: cmp.Or(next.LagInfo, policy.LagInfo), LagCritical: cmp.Or(next.LagCritical, policy.LagCritical), LagReport: cmp.Or(next.LagReport, policy.LagReport),
		}
	}
	policy.LagCritical = cmp.Or(policy.LagCritical, usualCriticalLag) + f.Delay
	return policy
}

// restartOf returns the last AUTORESTART that names a group, or one with no retries.
func restartOf(policy *ast.Manager, f *ast.File) ast.AutoRestart {
	for _, restart := range slices.Backward(policy.Restarts) {
		if matches, _ := filepath.Match(restart.Pattern, f.Group); matches && cmp.Or(restart.Kind, f.Kind) == f.Kind {
			return restart
		}
	}
	return ast.AutoRestart{}
}

// upkeep follows the PURGEOLDEXTRACTS that names a trail most closely.
func (d *Deployment) upkeep(policy *ast.Manager, store trail.Store) capture.Upkeep {
	upkeep, closest := capture.Upkeep{Keep: trail.Retention{Age: usualRetention}, FreeBytes: policy.FreeBytes}, 0
	for _, purge := range policy.Purges {
		if pattern := d.absolute(purge.Pattern); d.purges(purge, store.String()) && len(pattern) >= closest {
			upkeep.Keep, closest = trail.Retention{Age: purge.Age, Segments: purge.Files}, len(pattern)
		}
	}
	return upkeep
}

func (d *Deployment) absolute(path string) string {
	absolute, _ := filepath.Abs(d.Home.Path(path))
	return absolute
}

// purges takes a pattern for the trail, for its segments or for its folder.
func (d *Deployment) purges(purge ast.Purge, prefix string) bool {
	if strings.Contains(prefix, "://") { // A remote trail goes by its name alone.
		matches, _ := filepath.Match(filepath.Base(cmp.Or(purge.Pattern, "*")), filepath.Base(prefix))
		return matches
	}
	prefix, _ = filepath.Abs(prefix)
	return purge.Pattern == "" || slices.ContainsFunc([]string{prefix, prefix + "000000001", filepath.Dir(prefix)}, func(path string) bool {
		matches, _ := filepath.Match(d.absolute(purge.Pattern), path)
		return matches
	})
}

// idlePurges warns of each PURGEOLDEXTRACTS that names no trail of the files, as one from another machine would.
func (d *Deployment) idlePurges() (problems diag.List) {
	var paths []string
	for _, f := range d.Files {
		paths = append(paths, d.written(f)...)
	}
	for _, manager := range d.managers {
		for _, purge := range manager.Manager.Purges {
			if paths != nil && !slices.ContainsFunc(paths, func(path string) bool { return d.purges(purge, path) }) {
				problems.Report(diag.Errorf(purge.Pos, "PURGEOLDEXTRACTS names none of these files' trails").Fix("write a pattern such as dirdat/*").Rank(diag.Warning))
			}
		}
	}
	return problems
}
