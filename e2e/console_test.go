package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

func TestConsoleInABrowser(t *testing.T) {
	path, a := program(t, "chromium", "google-chrome"), busyAgent(t)
	ctx, cancel := context.WithTimeout(background, 80*time.Second)
	defer cancel()
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()
	must(t, chromedp.Do(ctx, chromedp.EmulateViewport(380, 800), chromedp.Navigate(a.address())))
	value := func(script string) string {
		t.Helper()
		text, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+script+")"))
		must(t, err)
		return text
	}
	shows := func(id string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			eventually(t, id+": "+part, func() bool { return strings.Contains(value("document.getElementById('"+id+"').textContent"), part) })
		}
	}
	shows("verdict", "Healthy.")
	shows("pipelines", a.p.source.name, "ext", "dirdat/aa", "rep", a.p.target.name)
	shows("throughput", "now")
	shows("tables", "public.orders50", markup)
	shows("hooks", "buyer", "one set query")
	shows("discards", markup, "duplicate key")
	shows("errors", "connection")
	lacks(t, a.get("/state.json", 200), "Zq7")
	for _, claim := range []string{
		"window.broken === undefined && document.querySelector('main img') === null", "document.documentElement.scrollWidth <= 380",
		"performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))", "document.querySelectorAll('polyline').length === 4",
	} {
		if value(claim) != "true" {
			t.Fatalf("it is not so that %s", claim)
		}
	}
	a.p.run("pause", "rep")
	shows("verdict", "rep is paused")
	a.stop()
	shows("verdict", "does not answer")
}
