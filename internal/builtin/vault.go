package builtin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// vaultType is tflease_vault_secret.
type vaultType struct{}

type vaultBlock struct {
	vaultServer
	Path  string        `tfsdk:"path"`
	Write types.Dynamic `tfsdk:"write"`

	Data        types.Dynamic `tfsdk:"data"`
	ClientToken types.String  `tfsdk:"client_token"`
	LeaseID     types.String  `tfsdk:"lease_id"`
}

func (vaultType) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = "tflease_vault_secret"
}

func (vaultType) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	optional := func(description string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Description: description}
	}
	resp.Schema = schema.Schema{
		Description: "A secret or a login from Vault, which is renewed while it is open and revoked when it is closed.",
		Attributes: map[string]schema.Attribute{
			"path":  schema.StringAttribute{Required: true, Description: "The path in Vault's API, such as database/creds/app. It may end in a query."},
			"write": schema.DynamicAttribute{Optional: true, Sensitive: true, Description: "An object to write to the path. Without it, the path is read."},

			"address":          optional("The server's URL. Default: VAULT_AGENT_ADDR, or else VAULT_ADDR."),
			"token":            schema.StringAttribute{Optional: true, Sensitive: true, Description: "The token to send. Default: VAULT_TOKEN, or else the token helper's."},
			"namespace":        optional("The namespace. Default: VAULT_NAMESPACE."),
			"ca_cert_file":     optional("A file of the certificate authorities to trust. Default: VAULT_CACERT."),
			"ca_cert_dir":      optional("A folder of such files. Default: VAULT_CAPATH."),
			"client_cert_file": optional("The client's certificate. Default: VAULT_CLIENT_CERT."),
			"client_key_file":  optional("That certificate's key. Default: VAULT_CLIENT_KEY."),
			"tls_server_name":  optional("The name to expect in the server's certificate. Default: VAULT_TLS_SERVER_NAME."),
			"skip_tls_verify":  schema.BoolAttribute{Optional: true, Description: "Accept any certificate. Default: VAULT_SKIP_VERIFY."},

			"data":         schema.DynamicAttribute{Computed: true, Sensitive: true, Description: "The data of Vault's answer, with its JSON types."},
			"client_token": schema.StringAttribute{Computed: true, Sensitive: true, Description: "The token of a login, or null."},
			"lease_id":     schema.StringAttribute{Computed: true, Description: "The ID of the secret's lease, or null."},
		},
	}
}

func (vaultType) ValidateConfig(ctx context.Context, req ephemeral.ValidateConfigRequest, resp *ephemeral.ValidateConfigResponse) {
	var text types.String
	var write types.Dynamic
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("path"), &text)...)
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("write"), &write)...)
	if isSet(text) {
		if _, _, err := splitVaultPath(text.ValueString()); err != nil {
			resp.Diagnostics.AddAttributeError(path.Root("path"), "Invalid path", fmt.Sprintf("The path %v.", err))
		}
	}
	switch write.UnderlyingValue().(type) {
	case nil, types.Object, types.Map:
	default:
		resp.Diagnostics.AddAttributeError(path.Root("write"), "Invalid data to write", `It must be an object, such as { ttl = "1h" }.`)
	}
}

func splitVaultPath(text string) (string, url.Values, error) {
	location, rawQuery, _ := strings.Cut(text, "?")
	query, err := url.ParseQuery(rawQuery)
	location = strings.Trim(location, "/")
	switch {
	case location == "":
		return "", nil, errors.New("is empty")
	case strings.Contains(location, "://"):
		return "", nil, errors.New("is a URL. Give the server in address, and here what follows /v1/")
	case err != nil:
		return "", nil, errors.New("ends in a query that is not of the form NAME=VALUE&NAME=VALUE")
	}
	return location, query, nil
}

func (b *vaultBlock) request(ctx context.Context) (r vaultRequest, err error) {
	if r.path, r.query, err = splitVaultPath(b.Path); err != nil {
		return r, fmt.Errorf("the path %w", err)
	}
	if b.Write.IsNull() || b.Write.IsUnderlyingValueNull() {
		return r, nil
	}
	value, err := b.Write.ToTerraformValue(ctx)
	if err != nil {
		return r, err
	}
	body, err := toJSON(value)
	if err != nil {
		return r, fmt.Errorf("the data to write has no JSON form: %w", err)
	}
	r.body, _ = body.(map[string]any) // ValidateConfig refuses any other type.
	return r, nil
}

func (vaultType) open(ctx context.Context, config tfsdk.Config, result *tfsdk.EphemeralResultData) (*vaultLease, diag.Diagnostics) {
	var block vaultBlock
	diags := config.Get(ctx, &block)
	if diags.HasError() {
		return nil, diags
	}
	request, err := block.request(ctx)
	if err != nil {
		return nil, errorf("Invalid request", "Nothing was sent to Vault, because %v.", err)
	}
	server, err := block.withToken()
	if err != nil {
		return nil, errorf("Cannot get a Vault token", "The token helper failed: %v.\n\nSet VAULT_TOKEN or token. A login needs only token = \"\".", err)
	}

	// A request that is abandoned halfway could make a lease that nobody knows
	// of, so only the client's own timeout ends this one.
	sent := time.Now()
	secret, err := server.send(context.WithoutCancel(ctx), request)
	switch {
	case err != nil:
		return nil, errorf("Vault gave no secret", "%v%s", err, openHint(server, request, err))
	case secret.WrapInfo != nil:
		return nil, errorf("Vault gave no secret", "The answer from %s is wrapped, and tflease does not unwrap answers.", request.path)
	case secret.Auth != nil && secret.Auth.MFARequirement != nil:
		return nil, errorf("Vault gave no secret", "The login at %s needs a second factor. Log in with the vault command, whose token is then used.", request.path)
	}
	for _, warning := range secret.Warnings {
		diags.AddWarning("Warning from Vault", server.scrub(warning, request))
	}

	l := &vaultLease{Server: server}
	switch auth := secret.Auth; {
	case auth != nil && auth.ClientToken != "":
		block.ClientToken = types.StringValue(auth.ClientToken)
		diags.Append(l.holdToken(auth, sent)...)
	case secret.LeaseID != "":
		block.LeaseID = types.StringValue(secret.LeaseID)
		l.holdSecret(secret, sent)
	}
	if secret.Data != nil {
		if block.Data, err = fromJSON(ctx, secret.Data); err != nil {
			return l, errorf("Cannot use Vault's answer", "The data from %s cannot be passed on: %v.", request.path, err)
		}
		diags.Append(normalizationWarning(secret.Data)...)
	}
	return l, append(diags, result.Set(ctx, &block)...)
}

// openHint says what to do about a denied Open.
func openHint(server vaultServer, request vaultRequest, err error) string {
	switch {
	case !hasStatus(err, http.StatusForbidden):
		return ""
	case *server.Token == "":
		return "\n\nNo token was sent. Set VAULT_TOKEN or token, or run vault login."
	case tokenIsGone(err):
		return "\n\nThe token has expired, has been revoked, or is another server's."
	case request.body == nil:
		return policyHint(request.path, "read")
	}
	return policyHint(request.path, "update")
}

func policyHint(location, capability string) string {
	return fmt.Sprintf("\n\nThe token needs a policy with this line:\n\n  path %q { capabilities = [%q] }", location, capability)
}

// isSet reports whether an argument has a value that is known.
func isSet(v types.String) bool { return !v.IsNull() && !v.IsUnknown() }
