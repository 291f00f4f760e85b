package main

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// tracker is what the probes need of ephemeral.Resources and of the model.
type tracker interface {
	RegisterInstance(context.Context, addrs.AbsResourceInstance, ephemeral.ResourceInstanceRegistration) hcl.Diagnostics
	InstanceValue(addrs.AbsResourceInstance) (cty.Value, bool)
	CloseInstances(context.Context, addrs.ConfigResource) hcl.Diagnostics
	Close(context.Context) hcl.Diagnostics
}

// model is our model of the conventional design, and not Terraform's code: a
// goroutine and a timer for each instance, one lock, string keys built on each
// call, and closes made one by one. It has no timeouts, retries or ordering to
// pay for, and its keys take one allocation each.
type model struct {
	mu        sync.Mutex
	resources map[string]map[string]*modelInstance
}

type modelInstance struct {
	ephemeral.ResourceInstanceRegistration
	stop context.CancelFunc
	lost bool
}

func newModel() tracker { return &model{resources: map[string]map[string]*modelInstance{}} }

func (m *model) RegisterInstance(ctx context.Context, addr addrs.AbsResourceInstance, reg ephemeral.ResourceInstanceRegistration) hcl.Diagnostics {
	inst := &modelInstance{ResourceInstanceRegistration: reg, stop: func() {}}
	block, key := addr.ConfigResource().String(), addr.String()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resources[block] == nil {
		m.resources[block] = map[string]*modelInstance{}
	}
	m.resources[block][key] = inst
	if !reg.RenewAt.IsZero() {
		ctx, inst.stop = context.WithCancel(ctx)
		go m.renew(ctx, inst)
	}
	return nil
}

func (m *model) renew(ctx context.Context, inst *modelInstance) {
	req := &renewal.Request{RenewAt: inst.RenewAt, Private: inst.Private}
	timer := time.NewTimer(time.Until(req.RenewAt))
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		var diags hcl.Diagnostics
		req, diags = inst.Impl.Renew(ctx, *req)
		if diags.HasErrors() {
			m.mu.Lock()
			inst.lost = true
			m.mu.Unlock()
			return
		}
		if req == nil {
			return
		}
		timer.Reset(time.Until(req.RenewAt))
	}
}

func (m *model) InstanceValue(addr addrs.AbsResourceInstance) (cty.Value, bool) {
	block, key := addr.ConfigResource().String(), addr.String()
	m.mu.Lock()
	defer m.mu.Unlock()
	instances, known := m.resources[block]
	if inst := instances[key]; inst != nil {
		return inst.Value, !inst.lost
	}
	return cty.DynamicVal, known
}

func (m *model) CloseInstances(ctx context.Context, addr addrs.ConfigResource) hcl.Diagnostics {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.close(ctx, addr.String())
}

func (m *model) Close(ctx context.Context) (diags hcl.Diagnostics) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for block := range m.resources {
		diags = append(diags, m.close(ctx, block)...)
	}
	return diags
}

func (m *model) close(ctx context.Context, block string) (diags hcl.Diagnostics) {
	for _, inst := range m.resources[block] {
		inst.stop()
		diags = append(diags, inst.Impl.Close(ctx, inst.Private)...)
	}
	delete(m.resources, block)
	return diags
}
