// Package cli drives every verb of the fairshard command against real servers, with the scripts in testdata.
//
// The package has only tests.
package cli
