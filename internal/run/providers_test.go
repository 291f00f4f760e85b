package run

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/tflease/tflease/provider"
)

// strictVariable makes the test binary serve strictProvider.
const strictVariable = "ENGINE_TEST_SERVE_STRICT"

// addressVariable makes the address optional, as a default from the environment
// does in a provider on the older SDK.
const addressVariable = "ENGINE_TEST_ADDRESS"

// strictProvider requires an address, and can do no more than validate. It
// refuses the key hunter2 in its one ephemeral type, and quotes it.
type strictProvider struct{ tfprotov6.ProviderServer }

var strictKey = &tfprotov6.Schema{Block: &tfprotov6.SchemaBlock{BlockTypes: []*tfprotov6.SchemaNestedBlock{{
	TypeName: "login", Nesting: tfprotov6.SchemaNestedBlockNestingModeList,
	Block: &tfprotov6.SchemaBlock{Attributes: []*tfprotov6.SchemaAttribute{{Name: "key", Type: tftypes.String, Optional: true, Sensitive: true}}},
}}}}

func serveStrict() error {
	return tf6server.Serve("example.com/test/strict", func() tfprotov6.ProviderServer { return strictProvider{} })
}

func (strictProvider) GetProviderSchema(context.Context, *tfprotov6.GetProviderSchemaRequest) (*tfprotov6.GetProviderSchemaResponse, error) {
	return &tfprotov6.GetProviderSchemaResponse{
		ServerCapabilities:       &tfprotov6.ServerCapabilities{GetProviderSchemaOptional: true},
		Provider:                 strictConfig(),
		EphemeralResourceSchemas: map[string]*tfprotov6.Schema{"tflease_key": strictKey},
	}, nil
}

func strictConfig() *tfprotov6.Schema {
	required := os.Getenv(addressVariable) == ""
	return &tfprotov6.Schema{Block: &tfprotov6.SchemaBlock{Attributes: []*tfprotov6.SchemaAttribute{
		{Name: "address", Type: tftypes.String, Required: required, Optional: !required},
		{Name: "region", Type: tftypes.String, Optional: true},
	}}}
}

func (strictProvider) GetMetadata(context.Context, *tfprotov6.GetMetadataRequest) (*tfprotov6.GetMetadataResponse, error) {
	return &tfprotov6.GetMetadataResponse{ServerCapabilities: &tfprotov6.ServerCapabilities{GetProviderSchemaOptional: true}}, nil
}

func (strictProvider) ValidateProviderConfig(_ context.Context, req *tfprotov6.ValidateProviderConfigRequest) (*tfprotov6.ValidateProviderConfigResponse, error) {
	var response tfprotov6.ValidateProviderConfigResponse
	var args map[string]tftypes.Value
	given, err := req.Config.Unmarshal(strictConfig().ValueType())
	if err == nil {
		err = given.As(&args)
	}
	if err == nil && args["address"].IsNull() && os.Getenv(addressVariable) == "" {
		response.Diagnostics = []*tfprotov6.Diagnostic{{Severity: tfprotov6.DiagnosticSeverityError, Summary: "The provider has no address"}}
	}
	return &response, err
}

func (strictProvider) ValidateEphemeralResourceConfig(_ context.Context, req *tfprotov6.ValidateEphemeralResourceConfigRequest) (*tfprotov6.ValidateEphemeralResourceConfigResponse, error) {
	var response tfprotov6.ValidateEphemeralResourceConfigResponse
	config, err := req.Config.Unmarshal(strictKey.ValueType())
	if err == nil && strings.Contains(config.String(), "hunter2") {
		response.Diagnostics = []*tfprotov6.Diagnostic{{
			Severity: tfprotov6.DiagnosticSeverityError, Summary: "Bad key", Detail: config.String(),
			Attribute: tftypes.NewAttributePath().WithAttributeName("login").WithElementKeyInt(0).WithAttributeName("key"),
		}}
	}
	return &response, err
}

func (strictProvider) StopProvider(context.Context, *tfprotov6.StopProviderRequest) (*tfprotov6.StopProviderResponse, error) {
	return &tfprotov6.StopProviderResponse{}, nil
}

// withStrict has strictProvider stand in for the built-in one.
func withStrict(t *testing.T, src string) Request {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return Request{
		Dir: folder(t, src), Targets: []string{"ephemeral.tflease_key.a"},
		Builtin: Builtin{Path: self, Options: []provider.Option{provider.WithEnv(strictVariable+"=1", "GORACE=atexit_sleep_ms=0")}},
	}
}

func TestOnlyOpeningNeedsAProviderBlock(t *testing.T) {
	t.Parallel()
	req := withStrict(t, `ephemeral "tflease_key" "a" {}`)
	if got := validated(t, req); got != "" {
		t.Errorf("validation gave %s", got)
	}
	wantAll(t, opened(t, req), `needs a provider block that sets "address"`)
}

func TestCachedSchemaChangesNoResult(t *testing.T) {
	t.Parallel()
	cache := t.TempDir()
	validate := func(address string) string {
		req := withStrict(t, `provider "tflease" { region = "eu" }`+"\n"+`ephemeral "tflease_key" "a" {}`)
		req.Builtin.Options = append(req.Builtin.Options, provider.WithSchemaCache(cache), provider.WithEnv(addressVariable+"="+address))
		return validated(t, req)
	}
	// A binary is cached only once it has stopped changing.
	for entries := []os.DirEntry{}; len(entries) == 0; entries, _ = os.ReadDir(cache) {
		wantAll(t, validate(""), `The argument "address" is required`)
	}
	if got := validate("https://example.com"); got != "" {
		t.Errorf("with the address in the environment: %s", got)
	}
	wantAll(t, validate(""), "The provider has no address")
}

func TestSensitiveLiteralInNestedBlock(t *testing.T) {
	t.Parallel()
	got := validated(t, withStrict(t, `
		ephemeral "tflease_key" "a" {
		  login { key = "hunter2" }
		}
	`))
	wantAll(t, got, "Bad key", "(sensitive value)", "key = ********* }")
	if strings.Contains(got, "hunter2") {
		t.Errorf("the key is shown:\n%s", got)
	}
}
