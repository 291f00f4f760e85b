package main

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// lease stands in for a provider. It is an ephemeral.ResourceInstance.
type lease struct {
	Host        string `hcl:"host"`
	RenewEvery  string `hcl:"renew_every,optional"`
	MaxRenewals *int   `hcl:"max_renewals,optional"`
	HangOnClose bool   `hcl:"hang_on_close,optional"`

	every    time.Duration
	renewals int // needs no lock: a Renew that returns in time overlaps no other
}

func open(kind string, body hcl.Body, scope *hcl.EvalContext) (reg ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
	l := &lease{}
	diags = gohcl.DecodeBody(body, scope, l)
	if diags.HasErrors() {
		return reg, diags
	}
	if l.RenewEvery != "" {
		l.every, diags = duration(l.RenewEvery, body)
		reg.RenewAt = time.Now().Add(l.every)
	}
	reg.Impl = l
	reg.Value = cty.ObjectVal(map[string]cty.Value{"id": cty.StringVal(kind + "@" + l.Host)})
	return reg, diags
}

func (l *lease) Renew(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	if l.MaxRenewals != nil && l.renewals >= *l.MaxRenewals {
		return nil, hcl.Diagnostics{{
			Severity: hcl.DiagError,
			Summary:  "Renewal refused",
			Detail:   fmt.Sprintf("The server refused renewal number %d.", l.renewals+1),
			// Asking again would not help. The tracker turns the path into a place in the source.
			Extra: &ephemeral.DiagnosticExtra{Final: true, Path: cty.GetAttrPath("max_renewals")},
		}}
	}
	l.renewals++
	return &renewal.Request{RenewAt: time.Now().Add(l.every)}, nil
}

func (l *lease) Close(context.Context, []byte) hcl.Diagnostics {
	if l.HangOnClose {
		time.Sleep(time.Hour) // deaf to its context, as a stuck provider is
	}
	return nil
}

func runJob(ctx context.Context, body hcl.Body, scope *hcl.EvalContext) hcl.Diagnostics {
	var job struct {
		Uses  []string `hcl:"uses"`
		Takes string   `hcl:"takes"`
	}
	if diags := gohcl.DecodeBody(body, scope, &job); diags.HasErrors() {
		return diags
	}
	takes, diags := duration(job.Takes, body)
	select {
	case <-time.After(takes):
		return diags
	case <-ctx.Done():
		return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Interrupted"}}
	}
}

func duration(text string, body hcl.Body) (time.Duration, hcl.Diagnostics) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Invalid duration", Detail: err.Error(), Subject: body.MissingItemRange().Ptr()}}
	}
	return d, nil
}
