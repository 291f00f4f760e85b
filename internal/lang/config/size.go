package config

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/values"
)

// CheckSize goes once the engine calls values.CheckSize.
func CheckSize(val cty.Value) error { return values.CheckSize(val) }
