// Package layout has the test that holds the architecture page to the code.
package layout
