function stack = parfevalStack(runs)
    % PARFEVALSTACK Run simulations in the background, and stack their results as pages.
    %   Only tickets come back through the pool.
    %
    %   Example:
    %     parpool('Processes');
    %     stack = parfevalStack(8);

    % After an error or Ctrl-C, results whose tickets never came back end with the space.
    [space, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>

    for k = runs:-1:1
        futures(k) = parfeval(@simulate, 1, space, k);
    end
    tickets = fetchOutputs(futures, 'UniformOutput', false);
    stack = gpuferry.cat(3, tickets, 'Space', space);
end

function ticket = simulate(space, k)
    ticket = gpuferry.exportArray(toGpuIfAny(walkCounts(k)), 'Space', space);
end
