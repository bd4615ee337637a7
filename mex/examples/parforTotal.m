function counts = parforTotal(runs)
    % PARFORTOTAL Add up many simulations in a parfor loop, in one array for each worker.
    %
    %   Example:
    %     parpool('Processes');
    %     imagesc(parforTotal(10000));

    % The space ends with this function, also after an error or Ctrl-C.
    [space, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>
    total = gpuferry.newTotal('sum', 'Space', space);

    % With its id, an iteration counts once even if parfor repeats it after losing a worker.
    parfor k = 1:runs
        gpuferry.accumulate(total, toGpuIfAny(walkCounts(k)), 'Id', k, 'Space', space);
    end
    counts = gpuferry.collect(total, runs, 'Space', space);
end
