function exportShare(space, k, workers)
    % EXPORTSHARE The work of one of reconstruct's processes.
    %   It back-projects every WORKERS-th angle from the K-th on, and exports the result. The
    %   export stays when the process exits.

    original = gpuferry.importArray('original', 'Space', space);
    angles = gpuferry.importArray('angles', 'Space', space);
    part = toGpuIfAny(backProject(original, angles(k:workers:end)));
    gpuferry.exportArray(part, 'Name', sprintf('part/%d', k), 'Space', space);
end
