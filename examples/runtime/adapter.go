package main

import (
	"context"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/provider"
)

// guard comes first in main. It has the leases closed even if we are killed.
func guard() { provider.Guard() }

// A host runs the plugins of one walk, and tracks their leases.
type host struct {
	tracker ephemeral.Resources
	logger  hclog.Logger

	mu      sync.Mutex
	started []*provider.Provider
}

type plugin struct{ process *provider.Provider }

func (h *host) start(ctx context.Context, path string) (plugin, diagnostics) {
	p, diags := provider.Start(ctx, path, provider.WithHCLog(h.logger))
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = append(h.started, p)
	return plugin{p}, convert(diags)
}

func (p plugin) conn() grpc.ClientConnInterface { return p.process.Conn() }

func (p plugin) stop() diagnostics { return convert(p.process.Stop()) }

// register hands over a lease that was opened on p.conn(). The runtime never renews or closes it.
func (h *host) register(ctx context.Context, p plugin, addr instanceAddr, answer *opened, body hcl.Body, refs []resourceAddr) diagnostics {
	var dependsOn []addrs.ConfigResource
	for _, ref := range refs {
		dependsOn = append(dependsOn, configResource(ref))
	}
	reg, diags := p.process.Adopt(instance(addr), answer.private, dependsOn)
	if !diags.HasErrors() {
		reg.Value, reg.ConfigBody = answer.value, body
		// The lease must outlive its graph node, and an interrupt.
		diags = append(diags, h.tracker.RegisterInstance(context.WithoutCancel(ctx), instance(addr), reg)...)
	}
	return convert(diags)
}

func (h *host) value(addr instanceAddr) (value cty.Value, live bool) {
	return h.tracker.InstanceValue(instance(addr))
}

func (h *host) closeResource(ctx context.Context, addr resourceAddr) diagnostics {
	return convert(h.tracker.CloseInstances(ctx, configResource(addr)))
}

// close comes after the walk, however that ended.
func (h *host) close(ctx context.Context) diagnostics {
	diags := h.tracker.Close(ctx)
	return convert(append(diags, provider.StopAll(h.started...)...))
}

func instance(addr instanceAddr) addrs.AbsResourceInstance {
	key := addrs.NoKey
	if addr.index != noIndex {
		key = addrs.IntKey(addr.index)
	}
	resource := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: addr.typ, Name: addr.name}
	return resource.Instance(key).Absolute(addrs.RootModuleInstance)
}

func configResource(addr resourceAddr) addrs.ConfigResource {
	return instance(instanceAddr{addr, noIndex}).ConfigResource()
}

// convert moves each diagnostic's address and count out of its detail, into our own fields.
func convert(from hcl.Diagnostics) diagnostics {
	diags := fromHCL(from)
	for i, d := range from {
		extra, _ := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d)
		if extra != nil && extra.Addr != (addrs.AbsResourceInstance{}) {
			diags[i].address, diags[i].detail = extra.Addr.String(), extra.Detail
			diags[i].count = extra.Count
		}
	}
	return diags
}
