// Package console serves the metrics, the health checks and a read-only page.
package console

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/status"
)

// TokenVariable names the variable that can hold Options.Token.
const TokenVariable = "TRAILHOOK_TOKEN"

const shortestToken = 16

// Options say where to listen, and for whom.
type Options struct {
	// Address is [HOST]:PORT, on loopback unless it has a host.
	Address string
	// Token is needed on any other address, and is asked for wherever it is set.
	Token string
	// Certificate and Key are PEM files.
	Certificate, Key string
	Version          string
}

// Serve answers for the groups until it is closed.
func Serve(options Options, groups func() []*status.Group) (io.Closer, error) {
	host, port, err := net.SplitHostPort(options.Address)
	if err != nil {
		host, port = "", options.Address
	}
	switch {
	case options.Token == "" && !db.Loopback(host):
		return nil, fmt.Errorf("--listen %s is not on loopback, so it needs a token; set %s or give --token-file", options.Address, TokenVariable)
	case options.Token != "" && len(options.Token) < shortestToken:
		return nil, fmt.Errorf("the token has under %d characters; make one with `openssl rand -hex 16`", shortestToken)
	}
	var security *tls.Config
	if options.Certificate != "" {
		certificate, err := tls.LoadX509KeyPair(options.Certificate, options.Key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		security = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("--listen %s: %w", options.Address, errors.Unwrap(err))
	}
	address := "http://" + listener.Addr().String()
	if security != nil {
		listener, address = tls.NewListener(listener, security), "https://"+listener.Addr().String()
	} else if !db.Loopback(host) {
		slog.Warn("the token crosses the network in the clear; give --tls-cert and --tls-key")
	}
	server := &http.Server{
		Handler: guard(options.Token, routes(options.Version, groups)), ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	slog.Info("serving", "console", address+"/", "metrics", address+"/metrics")
	return server, nil
}

// guard asks for the token. Without one it takes only the names of loopback, so that no site can reach it by a name of its own.
func guard(token string, next http.Handler) http.Handler {
	wanted := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		given, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if !isBearer {
			_, given, _ = r.BasicAuth()
		}
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		switch digest := sha256.Sum256([]byte(given)); {
		case token == "" && !db.Loopback(strings.ToLower(host)):
			http.Error(w, "use localhost or 127.0.0.1, or start Trailhook with a token", http.StatusForbidden)
		case token != "" && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" && subtle.ConstantTimeCompare(digest[:], wanted[:]) != 1:
			header.Set("WWW-Authenticate", `Basic realm="Trailhook: give the token as the password"`)
			http.Error(w, "give the token as a bearer token, or as the password", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
