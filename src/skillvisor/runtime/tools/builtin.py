"""The tools that every broker has. Which of them a model sees depends on its rights."""

from skillvisor.runtime.tools import files, http, memory, skills

TOOLS = (
    files.READ_FILE,
    files.LIST_FILES,
    files.WRITE_FILE,
    http.HTTP_REQUEST,
    skills.READ_SKILL_FILE,
    skills.RUN_SCRIPT,
    skills.LOAD_SKILL,
    memory.REMEMBER,
    memory.RECALL,
)
