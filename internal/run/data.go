package run

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/eval"
)

// read is how a data block's results came about, to tell which of its instances
// must be read again.
type read struct {
	process *process
	args    []cty.Value
	forget  func() // drops the secrets of the results; nil for the first, which are kept
}

// read reads the instances of a data block, but for those that the last read had
// with the same arguments and from the same process.
func (t *task) read(b *block, from source) bool {
	last := b.lastRead
	if from.instances == b.instances && from.process == last.process {
		return true
	}
	count, secrets := from.instances.Len(), &t.secrets
	next, results := read{process: from.process, args: make([]cty.Value, count)}, make([]cty.Value, count)
	if b.instances != nil {
		secrets, next.forget = t.secrets.Scope()
	}
	ok := t.inParallel(count, func(i int) bool {
		inst, diags := from.instances.Instance(t.ctx, i, secrets)
		if !t.report(diags) || b.instances == nil && !t.spotCheck(b.under) {
			return false
		}
		next.args[i] = inst.Args
		if from.process == last.process && i < len(last.args) && last.args[i].RawEquals(inst.Args) {
			results[i] = inst.Result(b.results[i]).Value()
			return true
		}
		var result eval.Result
		diags = t.announced(inst.Addr, func() hcl.Diagnostics {
			answer, diags := t.readInstance(b, inst, from.process)
			if !diags.HasErrors() {
				result = inst.Result(answer)
				results[i] = result.Value()
			}
			return diags
		})
		return t.report(eval.OfInstance(inst.Addr, t.fromProvider(diags, b.Resource.Range))) &&
			t.report(eval.OfInstance(inst.Addr, result.Postconditions()))
	})
	obsolete := next
	if ok {
		obsolete, b.lastRead, b.instances, b.results = last, next, from.instances, results
		t.values.Set(b.instances, results)
	}
	if obsolete.forget != nil {
		obsolete.forget()
	}
	return ok
}

func (t *task) readInstance(b *block, inst eval.Instance, on *process) (cty.Value, hcl.Diagnostics) {
	if on == nil {
		return t.state.readRemote(t.ctx, inst)
	}
	return on.provider.ReadDataSource(t.ctx, b.Resource.Addr.Type, inst.Args, b.Resource.Arguments.Body)
}
