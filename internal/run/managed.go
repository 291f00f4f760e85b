package run

import (
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/backend"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/lang/state"
)

// storedState gives the evaluator Terraform's state. It implements [eval.State].
type storedState struct {
	engine *Engine

	once   sync.Once
	reader *backend.Reader
	root   *state.State // once Read has succeeded
}

func (s *storedState) open() *backend.Reader {
	s.once.Do(func() {
		e := s.engine
		s.reader = backend.NewReader(backend.Config{Root: e.cfg, Environ: e.req.Environ, File: e.req.State, PrivateDir: e.req.PrivateDir})
	})
	return s.reader
}

func (s *storedState) Read(ctx context.Context) (diags hcl.Diagnostics) {
	s.root, diags = s.open().Root(ctx)
	return s.engine.ScrubDiagnostics(diags)
}

func (s *storedState) Instances(module addrs.ModuleInstance, r addrs.Resource) []eval.Stored {
	var stored []eval.Stored
	for _, inst := range s.root.Instances(module, r) {
		stored = append(stored, eval.Stored{Key: inst.Key, Decode: func(ctx context.Context, need eval.ProviderNeed) (cty.Value, hcl.Diagnostics) {
			return s.decode(ctx, inst, need)
		}})
	}
	return stored
}

func (s *storedState) decode(ctx context.Context, inst state.Instance, need eval.ProviderNeed) (cty.Value, hcl.Diagnostics) {
	decoder := state.Builtin
	var started hcl.Diagnostics
	if need.Source != config.BuiltIn {
		var p *process
		p, started = s.engine.catalog.unconfigured(ctx, need)
		if started.HasErrors() {
			return cty.NilVal, started
		}
		decoder = p.provider
	}
	val, diags := inst.Value(ctx, decoder)
	return val, slices.Concat(started, s.engine.ScrubDiagnostics(diags))
}

func (s *storedState) NotApplied(addr string) hcl.Diagnostics { return s.root.NotApplied(addr) }

func (s *storedState) FindProvider(need eval.ProviderNeed) hcl.Diagnostics {
	_, diags := s.engine.find(need)
	return diags
}

// readRemote reads an instance of terraform_remote_state.
func (s *storedState) readRemote(ctx context.Context, inst eval.Instance) (cty.Value, hcl.Diagnostics) {
	return s.open().Remote(ctx, inst.Addr, inst.Args)
}
