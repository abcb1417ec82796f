// Package deploy tests what is in the checkout's deploy directory. Its tests need Docker and Prometheus, so they have
// the build tag "deploy"; "make test-deploy" provides both and runs them.
package deploy
