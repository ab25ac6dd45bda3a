package admin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/report"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile"
)

func TestReporterKeepsItsTimes(t *testing.T) {
	folder := t.TempDir()
	f, _ := paramfile.Parse(folder, "rep.prm", "REPLICAT rep\nREPORTCOUNT EVERY 30 MINUTES, RATE\nReportRollover At 01:00 On Sunday\nDISCARDROLLOVER AT 0:30\n")
	file, err := report.Open(filepath.Join(folder, "rep.rpt"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	r, g := reporter{member: &member{gauge: gauge{status: status.NewGroup()}, report: file}}, new(group.Group)
	r.setup.Store(&setup{file: f})
	r.group.Store(g)
	sunday := time.Date(2027, 1, 3, 0, 0, 0, 0, time.UTC)
	for _, step := range []struct {
		minute, reports int
		rollsDiscards   bool
	}{{0, 0, false}, {29, 0, false}, {30, 1, true}, {59, 1, false}, {60, 2, false}, {24*60 + 61, 2, true}} {
		r.write(status.Health{Changes: int64(step.minute) * 120}, sunday.Add(time.Duration(step.minute)*time.Minute))
		if reports, _ := os.ReadDir(folder); len(reports) != step.reports || g.RollDiscards.Swap(false) != step.rollsDiscards {
			t.Fatalf("%+v: there are %d reports", step, len(reports))
		}
	}
	if text, _ := os.ReadFile(filepath.Join(folder, "rep.rpt")); !strings.HasSuffix(string(text), "records=180120 position=0 rate=2 delta=2\n") {
		t.Fatalf("got %s", text)
	}
}
