// Package ephemeraltest helps to test a runtime that embeds the tracker.
package ephemeraltest
