package engine

import "github.com/hashicorp/hcl/v2"

// loadReplacement reads what the request says of replacement, before anything
// is put in the graph.
func (e *Engine) loadReplacement() hcl.Diagnostics { return nil }

// adjust may change the registration of a lease that has just been opened.
func (e *Engine) adjust(*lease) hcl.Diagnostics { return nil }
