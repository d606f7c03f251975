package ray

import "strings"

// TitlePrefix begins the title that Ray gives a worker: "ray::train", "ray::Actor.method" or "ray::IDLE".
const TitlePrefix = "ray::"

// TaskOf returns the task or actor that a worker of this title runs, unless it is idle or one of Ray's own.
func TaskOf(title string) (string, bool) {
	task, ok := strings.CutPrefix(title, TitlePrefix)
	own := task == "IDLE" || task == "DashboardAgent" || task == "RuntimeEnvAgent" || strings.HasPrefix(task, "IDLE_") ||
		strings.HasSuffix(task, "_SpillWorker") || strings.HasSuffix(task, "_RestoreWorker")
	return strings.TrimSuffix(task, "()"), ok && !own && task != ""
}
