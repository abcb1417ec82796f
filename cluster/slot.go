package cluster

import "strings"

const slotCount = 16384

// crcTable holds CRC-16/XMODEM of each byte.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
		table[i] = crc
	}
	return table
}()

// Slot returns the Redis Cluster hash slot of key, from 0 to 16383. If key has
// a non-empty {hash tag}, only the tag counts.
func Slot(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % slotCount)
}
