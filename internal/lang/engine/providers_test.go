package engine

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
	address := &tfprotov6.SchemaAttribute{Name: "address", Type: tftypes.String, Required: true}
	return &tfprotov6.GetProviderSchemaResponse{
		Provider:                 &tfprotov6.Schema{Block: &tfprotov6.SchemaBlock{Attributes: []*tfprotov6.SchemaAttribute{address}}},
		EphemeralResourceSchemas: map[string]*tfprotov6.Schema{"tflease_key": strictKey},
	}, nil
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
	wantAll(t, outcome(t, req), `needs a provider block that sets "address"`)
}

func TestSensitiveLiteralInNestedBlock(t *testing.T) {
	t.Parallel()
	got := validated(t, withStrict(t, `
		ephemeral "tflease_key" "a" {
		  login { key = "hunter2" }
		}
	`))
	if wantAll(t, got, "Bad key", "(sensitive value)", "key = ********* }"); strings.Contains(got, "hunter2") {
		t.Errorf("the key is shown:\n%s", got)
	}
}
