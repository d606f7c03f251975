package ray

import "testing"

func TestTaskOf(t *testing.T) {
	for title, want := range map[string]string{
		"ray::train": "train", "ray::train()": "train", "ray::Trainer.step": "Trainer.step", "ray::IDLER": "IDLER",
		"ray::IDLE": "", "ray::IDLE_SpillWorker": "", "ray::SPILL_SpillWorker": "", "ray::DELETE_RestoreWorker": "",
		"ray::DashboardAgent": "", "ray::RuntimeEnvAgent": "", "ray::": "", "raylet": "", "": "",
	} {
		if task, running := TaskOf(title); running != (want != "") || running && task != want {
			t.Errorf("%q gives %q, %v; want %q", title, task, running, want)
		}
	}
}
