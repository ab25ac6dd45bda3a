package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

// program skips the test unless one of them is installed. In CI that is a failure.
func program(t *testing.T, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("TRAILHOOK_TEST_ALL") != "" {
		t.Fatalf("%s is not installed", names[0])
	}
	t.Skipf("%s is not installed", names[0])
	return ""
}

func succeeds(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command.Args, err, output)
	}
	return string(output)
}

func (a *agent) address() string {
	return regexp.MustCompile(`https?://127\.0\.0\.1:\d+`).FindString(a.output())
}

func fetch(t tester, client *http.Client, request *http.Request, want int) string {
	t.Helper()
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if must(t, err); response.StatusCode != want {
		t.Fatalf("%s: status %d, want %d\n%s", request.URL, response.StatusCode, want, body)
	}
	return string(body)
}

func (a *agent) request(path string) *http.Request {
	request, err := http.NewRequest(http.MethodGet, a.address()+path, nil)
	must(a.p.t, err)
	return request
}

func (a *agent) get(path string, want int) string {
	a.p.t.Helper()
	return fetch(a.p.t, http.DefaultClient, a.request(path), want)
}

const markup = `<img src=x onerror=window.broken=1>`

// busyAgent has loaded, applied, called a hook, discarded a row and retried, with markup wherever a user can put it.
func busyAgent(t *testing.T) *agent {
	p := newPipe(t, `CREATE TABLE customers (id int PRIMARY KEY, name text); CREATE TABLE orders (id int PRIMARY KEY, customer int, name text);
		CREATE TABLE "`+markup+`" (id text CONSTRAINT "`+markup+`!" PRIMARY KEY, v text)`)
	p.source.sql("INSERT INTO customers VALUES (1, 'a')")
	p.extract("INITIALLOAD\n" + everyTable)
	p.replicat("REPERROR (23505, DISCARD)\n" + mirror + `MAP orders, TARGET orders, SQLEXEC (ID buyer, QUERY 'SELECT name FROM customers WHERE id = :id', PARAMS (id = customer)),
		COLMAP (USEDEFAULTS, name = buyer.name);`)
	a := p.follow()
	p.target.await("SELECT count(*) FROM customers", "1")
	p.target.sql(`INSERT INTO "`+markup+`" VALUES ('`+markup+`', '')`, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
	p.source.sql(`INSERT INTO "`+markup+`" VALUES ('`+markup+`', 'Zq7 value')`, "INSERT INTO orders SELECT n, 1 FROM generate_series(1, 50) n")
	a.awaitMetrics(`trailhook_discards_total{group="rep"} 1`, `trailhook_rows_total{group="rep",operation="insert",table="public.orders"} 50`)
	return a
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	succeeds(t, exec.Command(program(t, "promtool"), "test", "rules", "../deploy/alerts_test.yml"))
	rules, err := os.ReadFile("../deploy/alerts.yml")
	must(t, err)
	runbook, err := os.ReadFile("../docs/runbook.md")
	must(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(rules, -1) {
		contains(t, string(runbook), string(alert[1]))
	}
}

func TestDashboardAgainstPrometheus(t *testing.T) {
	promtool, prometheus, a := program(t, "promtool"), program(t, "prometheus"), busyAgent(t)
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(a.metrics())
	succeeds(t, check)
	rules, err := os.ReadFile("../deploy/alerts.yml")
	must(t, err)
	for _, name := range regexp.MustCompile(`trailhook_\w+`).FindAllString(string(rules), -1) {
		eventually(t, name, func() bool { return strings.Contains(a.metrics(), name+"{") })
	}

	port, err := localdb.FreePort()
	must(t, err)
	a.p.write("prometheus.yml", fmt.Sprintf("scrape_configs: [{job_name: trailhook, scrape_interval: 1s, static_configs: [{targets: ['%s']}]}]", strings.TrimPrefix(a.address(), "http://")))
	server := exec.CommandContext(t.Context(), prometheus, "--config.file=prometheus.yml", "--storage.tsdb.path="+t.TempDir(), fmt.Sprint("--web.listen-address=127.0.0.1:", port))
	server.Dir = a.p.home
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	document, err := os.ReadFile("../deploy/dashboard.json")
	must(t, err)
	if must(t, json.Unmarshal(document, &dashboard)); len(dashboard.Panels) < 8 {
		t.Fatalf("the dashboard has %d panels", len(dashboard.Panels))
	}
	for _, panel := range dashboard.Panels {
		query := strings.NewReplacer("$group", ".+", "$__rate_interval", "1m").Replace(panel.Targets[0].Expr)
		eventually(t, query, func() bool {
			time.Sleep(100 * time.Millisecond)
			response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/api/v1/query?query=%s", port, url.QueryEscape(query)))
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return len(panel.Targets) == 1 && strings.Contains(string(body), `"value":[`)
		})
	}
}

func TestListenerGuards(t *testing.T) {
	p := mirrored(t, numbers)
	contains(t, p.exits(1, "run", "dirprm", "--listen", "0.0.0.0:0"), "needs a token")
	a := p.follow()
	for host, want := range map[string]int{"localhost:9400": 200, "[::1]:9400": 200, "127.0.0.1": 200, "rebound.example": 403, "localhost.example:80": 403} {
		request := a.request("/state.json")
		request.Host = host
		fetch(t, http.DefaultClient, request, want)
	}
	write := a.request("/state.json")
	write.Method = http.MethodPost
	fetch(t, http.DefaultClient, write, 405)
	a.stop()

	const token = "0123456789abcdef"
	certificate, key, err := localdb.Certificate()
	must(t, err)
	p.write("cert.pem", string(certificate))
	p.write("key.pem", string(key))
	p.write("token", token+"\r\n")
	a = p.start("run", "dirprm", "--listen", ":0", "--token-file", "token", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	a.awaitLog("https://")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	fetch(t, client, a.request("/healthz"), 200)
	for _, path := range []string{"/", "/metrics", "/state.json"} {
		request := a.request(path)
		fetch(t, client, request, 401)
		request.Header.Set("Authorization", "Bearer "+token+"0")
		fetch(t, client, request, 401)
		request.Header.Set("Authorization", "Bearer "+token)
		fetch(t, client, request, 200)
		request.SetBasicAuth("anyone", token)
		fetch(t, client, request, 200)
	}
	lacks(t, a.stop(), token)
}
