// Package faketime shows, in its tests, how to test a runtime that embeds the
// tracker: on virtual time, with scripted faults, and under the fuzzer. They
// use the public API only, and docs/testing.md quotes them.
package faketime
