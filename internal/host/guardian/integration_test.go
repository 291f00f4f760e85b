//go:build integration

package guardian

import "testing"

func TestIntegrationMemoryIsFlatOverRenewals(t *testing.T) { renewOften(t, 20_000) }
