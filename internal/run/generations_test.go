package run

import (
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

func TestGenerationsLost(t *testing.T) {
	type leases = []ephemeral.LeaseStatus
	const old = ephemeral.LeaseOld
	past, future, failure := time.Now().Add(-time.Hour), time.Now().Add(time.Hour), new(hcl.Diagnostic)
	successor := ephemeral.LeaseStatus{Generation: 2}
	g := Generations{newest: map[addrs.AbsResourceInstance]int{{}: 1}}
	for name, test := range map[string]struct {
		leases leases
		want   bool
	}{
		"live":              {leases{{Generation: 1}}, false},
		"after one expired": {leases{{State: old, ExpiresAt: past}, {Generation: 1}}, false},
		"old":               {leases{{Generation: 1, State: old, ExpiresAt: future}, successor}, false},
		"old, and retrying": {leases{{Generation: 1, State: old, LastError: failure, RenewAt: future}, successor}, false},
		"lost":              {leases{{Generation: 1, State: ephemeral.LeaseLost}}, true},
		"old, and given up": {leases{{Generation: 1, State: old, LastError: failure, ExpiresAt: future}, successor}, true},
		"old, and expired":  {leases{{Generation: 1, State: old, ExpiresAt: past}, successor}, true},
		"closing":           {leases{{Generation: 1, State: ephemeral.LeaseClosing}, successor}, true},
		"closed":            {leases{{State: old}, successor}, true},
	} {
		if _, got := g.Lost(test.leases); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
