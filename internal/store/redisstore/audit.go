package redisstore

import (
	"context"
	"fmt"
)

// audit returns a warning for each setting by which the server could lose data.
// It relies on INFO, because hosted services often forbid CONFIG.
func (s *Store) audit(ctx context.Context) (warnings []string) {
	info := s.client.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return []string{fmt.Sprintf("cannot tell whether Redis persists or evicts: %v", err)}
	}
	if info.Item("Persistence", "aof_enabled") != "1" {
		warnings = append(warnings,
			"Redis does not persist every write, so a restart loses acknowledged deliveries: set `appendonly yes`")
	} else if s.client.ConfigGet(ctx, "appendfsync").Val()["appendfsync"] == "no" {
		warnings = append(warnings,
			"Redis never syncs its log, so a power cut loses acknowledged deliveries: set `appendfsync always` or `everysec`")
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "" && policy != "noeviction" {
		warnings = append(warnings,
			fmt.Sprintf("Redis may evict keys (%s), which damages the store: set `maxmemory-policy noeviction`", policy))
	}
	return warnings
}
