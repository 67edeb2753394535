use consort::protocol::{Task, TaskStatus, Todo};
use serde_json::{Value, json};

/// The root's to-do list, then the task board.
#[derive(Default)]
pub struct Plan {
    pub todos: Vec<Todo>,
    tasks: Vec<(String, String, TaskStatus)>,
}

impl Plan {
    pub fn set_task(
        &mut self,
        Task {
            id,
            subject,
            status,
            ..
        }: Task,
    ) {
        match self.tasks.iter_mut().find(|(known, ..)| *known == id) {
            Some(task) => *task = (id, subject, status),
            None => self.tasks.push((id, subject, status)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.todos.is_empty() && self.tasks.is_empty()
    }

    pub fn entries(&self) -> Value {
        let entry = |content: &str, status: &str| json!({ "content": content, "priority": "medium", "status": status });
        let current = self.todos.iter().position(|todo| !todo.completed);
        let todos = self
            .todos
            .iter()
            .enumerate()
            .map(|(index, todo)| match todo.completed {
                true => entry(&todo.task, "completed"),
                false => entry(
                    &todo.task,
                    if Some(index) == current {
                        "in_progress"
                    } else {
                        "pending"
                    },
                ),
            });
        let tasks = self
            .tasks
            .iter()
            .filter_map(|(_, subject, status)| match status {
                TaskStatus::Pending | TaskStatus::InProgress | TaskStatus::Completed => {
                    Some(entry(subject, status.name()))
                }
                // The protocol has no such status, and the work is still to do.
                TaskStatus::Failed => Some(entry(&format!("{subject} (failed)"), "pending")),
                TaskStatus::Deleted => None,
            });
        json!({ "entries": todos.chain(tasks).collect::<Vec<_>>() })
    }
}
