package builtin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"
	"github.com/hashicorp/vault/api/cliconfig"
	"github.com/hashicorp/vault/api/tokenhelper"
)

const (
	// burst is how long a client is shared, and an idle connection kept. That
	// serves the blocks that open together. A later request reads the certificate
	// files again, and meets no connection that a firewall has dropped meanwhile.
	burst = 2 * time.Second
	// maxConnections is above any usual number of calls at once. It spares a slow
	// server a connection for each of a thousand renewals.
	maxConnections = 128
)

// A vaultServer says how to reach Vault. What is nil comes from the environment.
type vaultServer struct {
	Address        *string `json:",omitempty"`
	Namespace      *string `json:",omitempty"`
	CACertFile     *string `json:",omitempty"`
	CACertDir      *string `json:",omitempty"`
	ClientCertFile *string `json:",omitempty"`
	ClientKeyFile  *string `json:",omitempty"`
	TLSServerName  *string `json:",omitempty"`
	SkipTLSVerify  *bool   `json:",omitempty"`
}

// key is equal for equal settings.
func (s vaultServer) key() string {
	encoded, _ := json.Marshal(s) // Strings and a bool always encode.
	return string(encoded)
}

// preferOpenBaoVariables lets each BAO_ variable override its VAULT_ twin, as
// OpenBao's clients do. Vault's library can read only the process's environment.
func preferOpenBaoVariables() {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if setting, ok := strings.CutPrefix(name, "BAO_"); ok && value != "" {
			_ = os.Setenv("VAULT_"+setting, value) // The name and the value are valid.
		}
	}
}

// defaultToken is the token of a block that names none, or empty if there is
// none. The token helper is asked each time, since its token may have changed.
func (v *vaultType) defaultToken(ctx context.Context, s vaultServer) (string, error) {
	if token := os.Getenv(api.EnvVaultToken); token != "" {
		return token, nil
	}
	if _, err := os.UserHomeDir(); err != nil && os.Getenv("VAULT_CONFIG_PATH") == "" {
		return "", nil // The helper's settings and the stored token are both in the home folder.
	}
	helper, err := cliconfig.DefaultTokenHelper()
	if err != nil {
		return "", err
	}
	external, ok := helper.(*tokenhelper.ExternalTokenHelper)
	if !ok {
		return helper.Get()
	}
	// The library would wait for it without a bound. A helper may keep a token for each server.
	r := runner{Timeout: defaultCommandTimeout, Env: map[string]*string{
		api.EnvVaultAddress: new(valueOr(s.Address, os.Getenv(api.EnvVaultAddress))),
	}}
	token, failure := r.run(ctx, invocation{args: []string{external.BinaryPath, "get"}, inherited: v.inherited, keepStdout: true})
	if failure != nil {
		return "", errors.New(strings.TrimSuffix(failure.text, "."))
	}
	return string(token), nil
}

// A sharedClient serves the requests of one burst. It has no token.
type sharedClient struct {
	*api.Client
	err  error
	made time.Time
}

func (v *vaultType) client(s vaultServer) (*api.Client, error) {
	shared := v.clients.update(s.key(), func(old sharedClient) sharedClient {
		if old.Client != nil && time.Since(old.made) < burst {
			return old
		}
		client, err := s.newClient()
		return sharedClient{client, err, time.Now()}
	})
	return shared.Client, shared.err
}

func (s vaultServer) clientCertFile() string {
	return valueOr(s.ClientCertFile, os.Getenv(api.EnvVaultClientCert))
}

func (s vaultServer) newClient() (*api.Client, error) {
	config := api.DefaultConfig()
	if config.Error != nil {
		return nil, fmt.Errorf("a VAULT_ or BAO_ variable is wrong: %w", config.Error)
	}
	config.Address = valueOr(s.Address, cmp.Or(config.AgentAddress, os.Getenv(api.EnvVaultAddress)))
	config.AgentAddress = ""
	if config.Address == "" {
		return nil, errors.New("no server is named: set VAULT_ADDR or address")
	}
	if u, err := url.Parse(config.Address); err != nil || !slices.Contains([]string{"https", "http", "unix"}, u.Scheme) {
		return nil, errors.New("the server's address is not a URL such as https://vault.example.com:8200")
	}
	config.MaxRetries = 0 // The library would repeat a request that has issued a lease.

	err := config.ConfigureTLS(&api.TLSConfig{
		CACert: valueOr(s.CACertFile, ""), CAPath: valueOr(s.CACertDir, ""), TLSServerName: valueOr(s.TLSServerName, ""),
		ClientCert: s.clientCertFile(), ClientKey: valueOr(s.ClientKeyFile, os.Getenv(api.EnvVaultClientKey)),
	})
	if err != nil {
		return nil, fmt.Errorf("setting up TLS: %w", err)
	}
	transport := config.HttpClient.Transport.(*http.Transport)
	transport.IdleConnTimeout = burst
	transport.MaxConnsPerHost, transport.MaxIdleConns, transport.MaxIdleConnsPerHost = maxConnections, maxConnections, maxConnections
	// HTTP/2 would send a retry down the same dead connection as the call that hung.
	transport.ForceAttemptHTTP2, transport.TLSClientConfig.NextProtos = false, nil
	clear(transport.TLSNextProto)
	if s.SkipTLSVerify != nil { // ConfigureTLS can only turn it on.
		transport.TLSClientConfig.InsecureSkipVerify = *s.SkipTLSVerify
	}

	client, err := api.NewClient(config)
	if err != nil {
		return nil, err
	}
	config.HttpClient.Transport = sendOnce{transport} // NewClient needed the plain one.
	client.ClearToken()
	if s.Namespace != nil {
		client.SetNamespace(*s.Namespace)
	}
	return client, nil
}

// sendOnce keeps net/http from repeating a GET whose reused connection broke.
// The first may have issued a lease, which nobody would then know of. A request
// is not repeated if it has a body that cannot be read again, even an empty one.
type sendOnce struct{ http.RoundTripper }

func (s sendOnce) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		r = r.WithContext(r.Context()) // a copy
		r.Body, r.GetBody, r.TransferEncoding = io.NopCloser(strings.NewReader("")), nil, []string{"identity"}
	}
	return s.RoundTripper.RoundTrip(r)
}
