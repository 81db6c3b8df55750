"""Jobs on a timetable: cron expressions with time zones, and intervals."""
