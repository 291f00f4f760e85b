package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/vault/api"
	"github.com/hashicorp/vault/api/cliconfig"
	"github.com/hashicorp/vault/api/tokenhelper"

	"github.com/tflease/tflease/internal/leaf/redact"
)

// maxVaultMessage bounds an error's text, which may be a proxy's whole web page.
const maxVaultMessage = 1000

// A vaultServer says how to reach Vault. What is nil comes from the environment.
type vaultServer struct {
	Address        *string `tfsdk:"address" json:",omitempty"`
	Token          *string `tfsdk:"token" json:",omitempty"`
	Namespace      *string `tfsdk:"namespace" json:",omitempty"`
	CACertFile     *string `tfsdk:"ca_cert_file" json:",omitempty"`
	CACertDir      *string `tfsdk:"ca_cert_dir" json:",omitempty"`
	ClientCertFile *string `tfsdk:"client_cert_file" json:",omitempty"`
	ClientKeyFile  *string `tfsdk:"client_key_file" json:",omitempty"`
	TLSServerName  *string `tfsdk:"tls_server_name" json:",omitempty"`
	SkipTLSVerify  *bool   `tfsdk:"skip_tls_verify" json:",omitempty"`
}

// withToken fills in the token, which is empty if there is none. A lease keeps
// it, since the token helper's may have changed by the time of Close.
func (s vaultServer) withToken() (_ vaultServer, err error) {
	token := valueOr(s.Token, os.Getenv(api.EnvVaultToken))
	if s.Token == nil && token == "" {
		token, err = s.askTokenHelper()
	}
	s.Token = new(strings.TrimSpace(token)) // A token that was read from a file ends in a newline.
	return s, err
}

func (s vaultServer) askTokenHelper() (string, error) {
	if _, err := os.UserHomeDir(); err != nil && os.Getenv("VAULT_CONFIG_PATH") == "" {
		return "", nil // The helper's settings and the stored token are both in the home folder.
	}
	helper, err := cliconfig.DefaultTokenHelper()
	if err != nil {
		return "", err
	}
	if external, ok := helper.(*tokenhelper.ExternalTokenHelper); ok && s.Address != nil {
		// A helper may keep a token for each server.
		external.Env = append(os.Environ(), api.EnvVaultAddress+"="+*s.Address)
	}
	return helper.Get()
}

// client makes a client for one request. It keeps no connection, so that none
// outlives a lease and net/http never repeats a read on one that has gone stale.
func (s vaultServer) client() (*api.Client, error) {
	config := api.DefaultConfig()
	if config.Error != nil {
		return nil, fmt.Errorf("a VAULT_ variable is wrong: %w", config.Error)
	}
	config.Address = valueOr(s.Address, cmp.Or(config.AgentAddress, os.Getenv(api.EnvVaultAddress)))
	config.AgentAddress = ""
	if config.Address == "" {
		return nil, errors.New("no server is named: set VAULT_ADDR or address")
	}
	if u, err := url.Parse(config.Address); err != nil || !slices.Contains([]string{"https", "http", "unix"}, u.Scheme) {
		return nil, errors.New("the server's address is not a URL such as https://vault.example.com:8200")
	}
	config.MaxRetries = 0 // The host's retries know the expiry, and are reported.

	tls := &api.TLSConfig{
		CACert: valueOr(s.CACertFile, ""), CAPath: valueOr(s.CACertDir, ""), TLSServerName: valueOr(s.TLSServerName, ""),
		ClientCert: valueOr(s.ClientCertFile, os.Getenv(api.EnvVaultClientCert)),
		ClientKey:  valueOr(s.ClientKeyFile, os.Getenv(api.EnvVaultClientKey)),
	}
	if err := config.ConfigureTLS(tls); err != nil {
		return nil, fmt.Errorf("setting up TLS: %w", err)
	}
	transport := config.HttpClient.Transport.(*http.Transport)
	transport.DisableKeepAlives = true
	if s.SkipTLSVerify != nil { // ConfigureTLS can only turn it on.
		transport.TLSClientConfig.InsecureSkipVerify = *s.SkipTLSVerify
	}

	client, err := api.NewClient(config)
	if err != nil {
		return nil, err
	}
	client.SetToken(valueOr(s.Token, ""))
	if s.Namespace != nil {
		client.SetNamespace(*s.Namespace)
	}
	client.SetWrappingLookupFunc(func(string, string) string { return "" }) // whatever VAULT_WRAP_TTL says
	return client, nil
}

// A vaultRequest is a read, or a write if it has a body.
type vaultRequest struct {
	path  string
	query url.Values
	body  map[string]any
}

// A vaultError is a request's failure, in a sentence that holds no secret.
type vaultError struct {
	status int // zero if Vault did not answer
	text   string
}

func (e *vaultError) Error() string { return e.text }

// send makes one request, and returns a secret or a *vaultError.
func (s vaultServer) send(ctx context.Context, r vaultRequest) (*api.Secret, error) {
	fail := func(status int, format string, args ...any) (*api.Secret, error) {
		text := s.scrub(fmt.Sprintf(format, args...), r)
		if len(text) > maxVaultMessage {
			text = text[:maxVaultMessage] + "..."
		}
		return nil, &vaultError{status: status, text: strings.TrimSuffix(text, ".") + "."}
	}
	client, err := s.client()
	if err != nil {
		return fail(0, "Nothing was sent, because %v", err)
	}
	request := client.NewRequest(http.MethodGet, "/v1/"+r.path)
	request.Params = r.query
	if r.body != nil {
		request.Method = http.MethodPut
		if err := request.SetJSONBody(r.body); err != nil {
			return fail(0, "Nothing was sent, because %v", err)
		}
	}
	// Client.Logical takes a deleted secret, and a redirect that was not followed, for a success.
	response, err := client.RawRequestWithContext(ctx, request) //nolint:staticcheck // See above.
	if response == nil {
		return fail(0, "The request failed: %v", err)
	}
	defer response.Body.Close() //nolint:errcheck // Only read.
	if response.StatusCode >= http.StatusMultipleChoices {
		return fail(response.StatusCode, "%s %s was answered with %s%s", request.Method, r.path, response.Status, reasons(response, err))
	}
	secret, err := api.ParseSecret(response.Body)
	if err != nil {
		// The error could quote the answer.
		return fail(response.StatusCode, "The answer to %s %s was cut short or is not Vault's JSON", request.Method, r.path)
	}
	return cmp.Or(secret, &api.Secret{}), nil
}

// reasons gives, after a colon and on one line, what a failed response says.
func reasons(response *api.Response, err error) string {
	var said []string
	if refusal, ok := errors.AsType[*api.ResponseError](err); ok {
		said = refusal.Errors
	} else if err != nil {
		said = []string{err.Error()}
	}
	// A KV engine explains in a warning that its paths have data/ in them.
	if secret, _ := api.ParseSecret(response.Body); secret != nil {
		said = append(said, secret.Warnings...)
	}
	if len(said) == 0 {
		return ""
	}
	var lines []string
	for line := range strings.Lines(strings.Join(said, "\n")) {
		// Vault lists several errors under a heading that counts them.
		if line = strings.TrimPrefix(strings.TrimSpace(line), "* "); line != "" && !strings.HasSuffix(line, " occurred:") {
			lines = append(lines, line)
		}
	}
	return ": " + strings.Join(lines, "; ")
}

// scrub hides the secrets of a request in text that came back from it.
func (s vaultServer) scrub(text string, r vaultRequest) string {
	var secrets redact.Secrets
	secrets.AddText(valueOr(s.Token, ""))
	secrets.AddText(stringsIn(r.body)...)
	return secrets.Scrub(text)
}

func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[*vaultError](err)
	return ok && e.status == status
}

// tokenIsGone tells a token that no longer exists from one that lacks a policy.
// Both are denied, so only the wording differs.
func tokenIsGone(err error) bool {
	return hasStatus(err, http.StatusForbidden) && strings.Contains(err.Error(), "invalid token")
}

func leaseIsGone(err error) bool {
	return hasStatus(err, http.StatusBadRequest) && strings.Contains(err.Error(), "lease not found")
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
