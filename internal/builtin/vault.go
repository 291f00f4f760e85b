package builtin

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
)

var vaultSchema = schema{
	"A secret or a login from Vault or OpenBao, which is renewed while it is open and revoked when it is closed.",
	[]attribute{
		{"path", cty.String, required, "The path in Vault's API, such as database/creds/app. It may end in a query."},
		{"write", cty.DynamicPseudoType, optional | sensitive, "An object to write to the path. Without it, the path is read."},
		{"refresh", cty.String, optional, `How often a secret with no lease is read again, when the run follows changes. Default: a KV version 1 secret's ttl, or else "5m".`},

		{"address", cty.String, optional, "The server's URL. Default: VAULT_AGENT_ADDR, or else VAULT_ADDR."},
		{"token", cty.String, optional | sensitive, "The token to send. Default: VAULT_TOKEN, or else the token helper's."},
		{"namespace", cty.String, optional, "The namespace. Default: VAULT_NAMESPACE."},
		{"ca_cert_file", cty.String, optional, "A file of the certificate authorities to trust. Default: VAULT_CACERT."},
		{"ca_cert_dir", cty.String, optional, "A folder of such files. Default: VAULT_CAPATH."},
		{"client_cert_file", cty.String, optional, "The client's certificate. Default: VAULT_CLIENT_CERT."},
		{"client_key_file", cty.String, optional, "That certificate's key. Default: VAULT_CLIENT_KEY."},
		{"tls_server_name", cty.String, optional, "The name to expect in the server's certificate. Default: VAULT_TLS_SERVER_NAME."},
		{"skip_tls_verify", cty.Bool, optional, "Accept any certificate. Default: VAULT_SKIP_VERIFY."},

		{"data", cty.DynamicPseudoType, computed | sensitive, "The data of Vault's answer, with its JSON types."},
		{"client_token", cty.String, computed | sensitive, "The token of a login, or null."},
		{"lease_id", cty.String, computed, "The ID of the secret's lease, or null."},
	},
}

// vaultType is tflease_vault_secret. What it remembers only spares requests.
type vaultType struct {
	inherited    []string // the provider's environment
	openPatience time.Duration

	clients   recent[string, sharedClient] // by server
	tokens    recent[string, *sharedToken] // by a digest of the token
	tending   turns[*sharedToken]
	refusals  recent[string, refusal] // by a digest of the login
	loggingIn turns[string]
}

func newVaultType(inherited []string) *vaultType {
	return &vaultType{inherited: inherited, openPatience: openPatience}
}

// vaultArguments are a block's arguments.
type vaultArguments struct {
	server  vaultServer
	token   *string
	request vaultRequest
	refresh time.Duration
}

func (*vaultType) validate(b *block) {
	readVault(b)
	if isSet(b.values["write"]) && isSet(b.values["refresh"]) {
		b.diags = append(b.diags, warningf("refresh has no effect", "A write is never repeated merely to refresh.").at("refresh")...)
	}
}

func readVault(b *block) vaultArguments {
	args := vaultArguments{token: b.text("token"), refresh: b.duration("refresh", 0), server: vaultServer{
		Address: b.text("address"), Namespace: b.text("namespace"),
		CACertFile: b.text("ca_cert_file"), CACertDir: b.text("ca_cert_dir"),
		ClientCertFile: b.text("client_cert_file"), ClientKeyFile: b.text("client_key_file"),
		TLSServerName: b.text("tls_server_name"), SkipTLSVerify: b.flag("skip_tls_verify"),
	}}
	if text := b.text("path"); text != nil {
		location, rawQuery, _ := strings.Cut(*text, "?")
		query, err := url.ParseQuery(rawQuery)
		args.request.path, args.request.query = strings.Trim(location, "/"), query
		switch {
		case args.request.path == "":
			b.reject("path", "The path is empty.")
		case strings.Contains(location, "://"):
			b.reject("path", "The path is a URL. Give the server in address, and here what follows /v1/.")
		case err != nil:
			b.reject("path", "The path ends in a query that is not of the form NAME=VALUE&NAME=VALUE.")
		}
	}
	switch write := b.values["write"]; {
	case !isSet(write):
	case !write.Type().IsObjectType() && !write.Type().IsMapType():
		b.reject("write", `It must be an object, such as { ttl = "1h" }.`)
	case write.IsWhollyKnown():
		body, err := toJSON(write)
		if err != nil {
			b.reject("write", "It has no JSON form: %v.", err)
		}
		args.request.body, _ = body.(map[string]any)
	}
	return args
}

// token returns the token that is given, or else the default.
func (v *vaultType) token(ctx context.Context, server vaultServer, given *string) (token string, err error) {
	if given != nil {
		token = *given
	} else {
		token, err = v.defaultToken(ctx, server)
	}
	// One that was read from a file may have a byte order mark and a newline.
	return strings.TrimSpace(strings.TrimPrefix(token, byteOrderMark)), err
}

const (
	noSecret = "Vault gave no secret"
	usesHint = "With num_uses, allow one for each block, one to look at the token and one to revoke."
)

// No failure of an Open is final: a replacement evaluates its arguments anew,
// and may then find a new token or secret ID.
func (v *vaultType) open(ctx context.Context, b *block) (*vaultLease, diagnostics) {
	args := readVault(b)
	token, err := v.token(ctx, args.server, args.token)
	if err != nil {
		return nil, errorf("Cannot get a Vault token", "The token helper failed: %v.\n\nSet VAULT_TOKEN or token. A login needs only token = \"\".", err)
	}
	s, request := v.session(args.server, token, tokenFacts{}), args.request
	request.opens, request.free = true, request.isLogin()
	ask := s.ask
	if request.isLogin() {
		ask = s.logIn
	}
	answer, err := ask(ctx, request)
	switch {
	case errors.Is(err, errLastUse):
		return nil, errorf(noSecret, "Nothing was sent, because the token has one use left, and to spend that would end its other leases. %s", usesHint)
	case err != nil:
		return nil, errorf(noSecret, "%v%s", err, s.openHint(ctx, request, err))
	case answer.WrapInfo != nil:
		return nil, errorf(noSecret, "The answer from %s is wrapped, and tflease does not unwrap answers.", request.path)
	case answer.Auth != nil && answer.Auth.MFARequirement != nil:
		return nil, errorf(noSecret, "The login at %s needs a second factor. Log in with the vault command, whose token is then used.", request.path)
	}

	l, diags := v.hold(b, args, token, answer)
	for _, warning := range answer.Warnings {
		diags = append(diags, warningf("Warning from Vault", "%s", s.scrub(warning, request))...)
	}
	switch {
	case request.isUnwrap():
		diags = append(diags, v.adopt(ctx, l, request)...)
	case !request.isLogin():
		diags = append(diags, v.startTending(ctx, l, answer.sent)...)
	}
	l.showFixedExpiry()
	if answer.Data != nil {
		warnings, err := b.setFromJSON("data", answer.Data)
		if err != nil {
			return l, errorf("Cannot use Vault's answer", "The data from %s cannot be passed on: %v.", request.path, err)
		}
		diags = append(diags, warnings...)
	}
	return l, diags
}

// hold makes the lease for an answer to a request that was sent with token.
func (v *vaultType) hold(b *block, args vaultArguments, token string, answer *vaultAnswer) (l *vaultLease, diags diagnostics) {
	l = &vaultLease{Server: args.server, Token: token}
	grant, isRead := answer.vaultGrant, args.request.body == nil
	switch auth := answer.Auth; {
	case auth != nil && auth.Token != "":
		b.values["client_token"] = cty.StringVal(auth.Token)
		l.Bound, grant = !auth.Orphan && !args.request.isLogin(), auth.vaultGrant
		// A renewal would spend a use that the job may be counting on.
		grant.Renewable = grant.Renewable && auth.Uses == 0
		facts := tokenFacts{Known: true, Visible: slices.Contains(auth.Policies, "default"), Uses: auth.Uses}
		switch {
		case auth.Token == token: // A path such as auth/token/renew-self gives back the user's own.
			l.Bound, grant = true, vaultGrant{}
		case args.request.body["token"] == auth.Token: // So does auth/token/renew.
			l.Bound, grant.Renewable = false, false
		case strings.HasPrefix(auth.Token, "hvb.") || strings.HasPrefix(auth.Token, "b."):
			grant.Renewable = false
			diags = warningf("Token cannot be revoked", "Vault gave a batch token, which works until it expires. Set the role's token_type to service.")
		default:
			l.Held = &heldToken{Token: auth.Token, Facts: facts}
			v.session(l.Server, auth.Token, facts) // for the blocks that use it
		}
	case answer.LeaseID != "":
		b.values["lease_id"] = cty.StringVal(answer.LeaseID)
		l.LeaseID, l.Asked, l.Bound = answer.LeaseID, answer.sent, true
	default:
		l.scheduleWithoutLease(answer, isRead && !args.request.isUnwrap(), args.refresh)
		return l, nil
	}
	l.Seconds = grant.Seconds
	if grant.Seconds > 0 { // Zero means that it never expires.
		l.Term = newTerm(answer.sent, grant.ttl(), grant.Renewable)
	}
	return l, diags
}

// startTending begins to look after the token that opened the lease at that time.
func (v *vaultType) startTending(ctx context.Context, l *vaultLease, opened time.Time) diagnostics {
	if facts := v.session(l.Server, l.Token, tokenFacts{}).facts(); !l.Bound && (!facts.Known || facts.Proxied) {
		l.TendAt = time.Now().Add(lookDelay)
		return nil
	}
	// After a failure that may pass, a renewal tries again.
	if err := v.tend(ctx, l, opened.Add(-lookDelay)); l.Bound && errors.Is(err, errTokenEnded) {
		return errorf(noSecret, "The token ended as soon as it had obtained the lease, which ended with it. %s", usesHint)
	}
	return nil
}

// adopt takes on a lease that was unwrapped. It belongs to the token that first
// asked for it, and the wrapping token is spent.
func (v *vaultType) adopt(ctx context.Context, l *vaultLease, unwrap vaultRequest) diagnostics {
	l.Bound = false
	if wrapping, _ := unwrap.body["token"].(string); wrapping == "" || wrapping == l.Token {
		spent := l.Token
		l.Token, _ = v.token(ctx, l.Server, nil) // Without one, the renewal below says what to do.
		if l.Token == spent {
			l.Token = ""
		}
	}
	if l.LeaseID != "" {
		l.TendAt = time.Now().Add(lookDelay)
	}
	if l.Term.RenewAt.IsZero() {
		return nil
	}
	// The answer has the TTL from when it was wrapped, and only a renewal tells what is left.
	failure := v.extend(ctx, l)
	if !failure.hasErrors() {
		return failure
	}
	if isFinal(failure[0]) {
		return errorf(noSecret, "The lease that was unwrapped has ended already.")
	}
	return warningf("The unwrapped lease could not be renewed", "%s", failure[0].GetDetail())
}
