package mysql

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
)

var urlOptions = []string{"ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"}

// tlsConfig follows the URL's options, which are those of the mysql client. It returns nil for no TLS.
func tlsConfig(address url.URL) (*tls.Config, error) {
	options := address.Query()
	for _, option := range slices.Sorted(maps.Keys(options)) {
		if !slices.Contains(urlOptions, option) {
			return nil, diag.Errorf(diag.Pos{}, "the URL has an unknown option %.20q", option).Fix("the options are %s", strings.Join(urlOptions, ", "))
		}
	}
	config := &tls.Config{ServerName: address.Hostname(), MinVersion: tls.VersionTLS12}
	if path := options.Get("ssl-ca"); path != "" {
		authority, err := os.ReadFile(path)
		if config.RootCAs = x509.NewCertPool(); err != nil {
			return nil, err
		} else if !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, diag.Errorf(diag.Pos{}, "%s holds no PEM certificate", path)
		}
	}
	if options.Has("ssl-cert") {
		own, err := tls.LoadX509KeyPair(options.Get("ssl-cert"), options.Get("ssl-key"))
		if config.Certificates = []tls.Certificate{own}; err != nil {
			return nil, err
		}
	}
	switch mode := strings.ToUpper(options.Get("ssl-mode")); {
	case mode == "DISABLED" || len(options) == 0 && db.Loopback(address.Hostname()):
		return nil, nil
	case mode == "REQUIRED":
		config.InsecureSkipVerify = true
	case mode == "VERIFY_CA":
		config.InsecureSkipVerify, config.VerifyConnection = true, func(state tls.ConnectionState) error {
			chain := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, link := range state.PeerCertificates[1:] {
				chain.Intermediates.AddCert(link)
			}
			_, err := state.PeerCertificates[0].Verify(chain)
			return err
		}
	case mode != "" && mode != "VERIFY_IDENTITY":
		return nil, diag.Errorf(diag.Pos{}, "ssl-mode is %.20q", mode).Fix("write DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	}
	return config, nil
}
