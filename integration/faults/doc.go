// Package faults shows that nothing accepted is lost. Numbered jobs flow through real servers while servers,
// connections and consumers are hurt, and a ledger kept outside Redis checks what ran.
//
// The package has only tests. docs/guarantees.md states what they prove.
package faults
