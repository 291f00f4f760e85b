package cli

import (
	"testing"

	"github.com/tflease/tflease/addrs"
)

func TestAJobIsStrandedUntilEachLeaseInUseIsBack(t *testing.T) {
	instance := func(name string) addrs.AbsResourceInstance {
		resource := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "t", Name: name}
		return resource.Instance(addrs.NoKey).Absolute(addrs.RootModuleInstance)
	}
	a, b := instance("a"), instance("b")
	j := &job{inUse: &update{}} // which has generation 0 of each
	j.generationEnded(a, 0)
	j.generationEnded(b, 0)
	j.stranded = true

	for _, step := range []struct {
		addr       addrs.AbsResourceInstance
		generation int
		stranded   bool
	}{{a, 0, true}, {b, 1, true}, {b, 0, false}} {
		j.generationRevived(step.addr, step.generation)
		if j.stranded != step.stranded {
			t.Errorf("once generation %d of %s is back, stranded is %v", step.generation, step.addr, j.stranded)
		}
	}
}
