// Package release checks the committed tree as a new user meets it: from another module, and with go install. Its
// tests need the release build tag, git and the module proxy; make test-release runs them.
package release
